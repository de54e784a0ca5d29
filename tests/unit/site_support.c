#include "site_support.h"

#include <fnmatch.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

void finding_deinit(struct finding *finding)
{
    user_finder_deinit(&finding->finder);
    if (finding->locator)
        close(finding->context.proc);
    locator_free(finding->locator);
    VECTOR_FOR_EACH (pid, &finding->context.pids) {
        kill((pid_t)*pid, SIGKILL);
        waitpid((pid_t)*pid, NULL, 0);
    }
    free(finding->context.pids.items);
    free(finding->sites.items);
}

static bool matches(const void *pattern, const char *name)
{
    return !fnmatch(pattern, name, 0);
}

struct error *finding_try(struct finding *finding, const char *text)
{
    const bool is_pattern = strchr(text, '*');
    AUTO(probe) struct probe *probe = NULL;

    if (!finding->locator) {
        assert_ok(procfs_open(&finding->context.proc));
        assert_ok(locator_new(&finding->options, &finding->locator));
        finding->finder = (struct user_finder){.locator = finding->locator, .context = &finding->context};
    }
    finding->sites.count = 0;
    assert_ok(probe_parse(text, (struct parse_options){.is_pattern = is_pattern}, &probe));
    if (is_pattern)
        return user_sites_match(&finding->finder, probe, (struct name_filter){matches, probe->spec.name},
                                &finding->sites);
    return user_sites_find(&finding->finder, probe, &finding->sites);
}

struct user_site finding_one(struct finding *finding, const char *text)
{
    assert_ok(finding_try(finding, text));
    assert_int_equal(finding->sites.count, 1);
    return finding->sites.items[0];
}

void finding_start(struct finding *finding, const char *command)
{
    int ends[2];
    char ready;

    assert_int_equal(pipe(ends), 0);

    const pid_t pid = fork();
    if (!pid) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], STDOUT_FILENO);
        execl("/bin/sh", "sh", "-c", command, NULL);
        _exit(127);
    }
    close(ends[1]);
    assert_true(pid > 0 && VECTOR_PUSH(&finding->context.pids, (uint32_t)pid));
    assert_int_equal(read(ends[0], &ready, 1), 1);
    close(ends[0]);
}

uint64_t nm_address(const char *path, const char *name, int index)
{
    AUTO(pipe)
    FILE *nm = oracle("nm -n '%s' | awk '$3 == \"%s\" && n++ == %d { print $1 }'", path, name, index);
    char line[32];

    assert_non_null(fgets(line, sizeof(line), nm));
    return strtoull(line, NULL, 16);
}
