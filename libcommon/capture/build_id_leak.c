#include "capture/build_id_leak.h"

#include <elf.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "capture/perf_event.h"

/* Opens a dummy perf event on this thread. Only events with `mmap_data` see the mapping made below. */
static int open_listener(bool wants_build_ids)
{
    const struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .mmap_data = true,
        .mmap2 = true,
        .build_id = wants_build_ids,
    };

    return perf_event_open(&attributes, 0, -1);
}

static void *wait_for_grace_period(void *unused)
{
    AUTO_CLOSE int listener = open_listener(false);

    return unused;
}

void build_id_leak_prepare(void)
{
    pthread_t thread;

    if (!pthread_create(&thread, NULL, wait_for_grace_period, NULL))
        pthread_detach(thread);
}

/* The file is in memory, where the device's major number is 0: misread as a size, that harms nobody. */
static void map_file_with_build_id(void)
{
    static const struct image {
        Elf64_Ehdr header;
        Elf64_Phdr segment;
        Elf64_Nhdr note;
        char owner[4];
        uint8_t build_id[20];
    } image = {
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
                   .e_type = ET_DYN,
                   .e_phoff = offsetof(struct image, segment),
                   .e_phnum = 1},
        .segment = {.p_type = PT_NOTE,
                    .p_offset = offsetof(struct image, note),
                    .p_filesz = sizeof(struct image) - offsetof(struct image, note)},
        .note = {sizeof(image.owner), sizeof(image.build_id), NT_GNU_BUILD_ID},
        .owner = "GNU",
    };
    AUTO_CLOSE int file = memfd_create("build id", MFD_CLOEXEC);

    if (write(file, &image, sizeof(image)) != sizeof(image))
        return;

    void *mapping = mmap(NULL, sizeof(image), PROT_READ, MAP_PRIVATE, file, 0);
    if (mapping != MAP_FAILED)
        munmap(mapping, sizeof(image));
}

/* Nothing has been taken from the ring, so it has not wrapped. */
static int count_flagged_records(const struct perf_event_mmap_page *ring)
{
    const struct perf_event_header *header;
    int count = 0;

    for (uint64_t position = 0; position < ring->data_head; position += header->size) {
        header = (const void *)((const char *)ring + ring->data_offset + position);
        count += header->type == PERF_RECORD_MMAP2 && header->misc & PERF_RECORD_MISC_MMAP_BUILD_ID;
    }
    return count;
}

bool build_id_leak_is_ruled_out(void)
{
    /* In whichever order the kernel serves them, one that did not ask comes after the one that did. */
    AUTO_CLOSE int before = open_listener(false);
    AUTO_CLOSE int with_ids = open_listener(true);
    AUTO_CLOSE int after = open_listener(false);
    const size_t size = 2 * (size_t)getpagesize();
    struct perf_event_mmap_page *ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, with_ids, 0);

    if (ring == MAP_FAILED)
        return false;
    if (!ioctl(before, PERF_EVENT_IOC_SET_OUTPUT, with_ids) &&
        !ioctl(after, PERF_EVENT_IOC_SET_OUTPUT, with_ids))
        map_file_with_build_id();

    const int flagged = count_flagged_records(ring);
    munmap(ring, size);
    return flagged == 1;
}
