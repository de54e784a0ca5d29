/* Gives every tool something to find. It is linked statically, so that it runs wherever they do. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

void *volatile kept;

static void spin(void)
{
    while (clock() < CLOCKS_PER_SEC / 2)
        for (volatile int i = 0; i < 100000; i++)
            continue;
}

static void doze(void)
{
    usleep(100000);
}

static void leak(void)
{
    kept = malloc(12345);
}

int main(void)
{
    spin();
    for (int i = 0; i < 3; i++)
        doze();
    leak();
}
