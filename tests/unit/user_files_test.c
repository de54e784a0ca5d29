/* Which file the library field of a probe means. */
#include <limits.h>

#include "site_support.h"

static void assert_file(struct finding *finding, const char *text, const char *path)
{
    const struct user_site site = finding_one(finding, text);
    struct stat expected, held;

    assert_int_equal(stat(path, &expected), 0);
    assert_int_equal(fstat(site.module->object->fd, &held), 0);
    if (held.st_ino != expected.st_ino || held.st_dev != expected.st_dev)
        fail_msg("%s is in %s, not in %s", text, site.module->path, path);
}

/* `setting` is NAME=VALUE. The loader itself says where it finds the library. */
static void assert_as_loaded(char *program, char *setting, const char *text, const char *library)
{
    SCOPED(finding) struct finding finding = {.context.command = (char *[]){program, NULL}};
    AUTO(pipe)
    FILE *loader = oracle("%s LD_TRACE_LOADED_OBJECTS=1 %s | grep -o '/[^ ]*/%s'", setting, program, library);
    AUTO_FREE char *name = strndup(setting, strcspn(setting, "="));
    char path[PATH_MAX];

    assert_non_null(fgets(path, sizeof(path), loader));
    path[strcspn(path, "\n")] = '\0';
    putenv(setting);
    assert_file(&finding, text, path);
    unsetenv(name);
}

TEST(every_spelling_of_libc_means_one_file)
{
    const char *const texts[] = {"c:inet_pton", "p:libc:inet_pton", "p:libc.so.6:inet_pton",
                                 "p:c.so.6:inet_pton"};
    SCOPED(finding) struct finding finding = {0};

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        assert_file(&finding, texts[i], libc_path());
    assert_fails_with(finding_try(&finding, "p:c.so.5:inet_pton"), "no library or program called c.so.5");
}

TEST(names_that_moved_into_libc_are_found_there)
{
    SCOPED(finding) struct finding finding = {0};

    assert_file(&finding, "pthread:pthread_create", libc_path());
    assert_file(&finding, "p:libdl.so.2:dlopen", libc_path());
    assert_file(&finding, "p:rt:shm_ope*", libc_path());
}

TEST(a_bare_name_may_be_a_program_on_path)
{
    SCOPED(finding) struct finding finding = {0};

    assert_file(&finding, "r:bash:readline", "/bin/bash");
}

TEST(a_file_that_cannot_be_probed_is_explained)
{
    SCOPED(finding) struct finding finding = {0};

    assert_fails_with(finding_try(&finding, "p:/no/such/file:main"), "No such file");
    assert_fails_with(finding_try(&finding, "p:/etc/passwd:main"), "not an ELF file");
    assert_fails_with(finding_try(&finding, "p:ldd:main"), "probe its interpreter");
    assert_fails_with(finding_try(&finding, "p:" SITES "/app.debug:main"), "--symbols");
}

TEST(rpath_comes_before_the_library_path_and_is_inherited)
{
    assert_as_loaded(SITES "/app-rpath", "LD_LIBRARY_PATH=" SITES "/far", "outer:outer", "libouter.so.1");
    assert_as_loaded(SITES "/app-rpath", "LD_LIBRARY_PATH=" SITES "/far", "inner:for_root", "libinner.so.1");
}

TEST(runpath_comes_after_the_library_path)
{
    assert_as_loaded(SITES "/app-runpath", "LD_LIBRARY_PATH=/nowhere", "outer:outer", "libouter.so.1");
    assert_as_loaded(SITES "/app-runpath", "LD_LIBRARY_PATH=/nowhere:" SITES "/far", "outer:outer",
                     "libouter.so.1");
}

TEST(a_preloaded_library_takes_the_place_of_its_namesake)
{
    assert_as_loaded(SITES "/app-rpath", "LD_PRELOAD=" SITES "/far/libinner.so.1", "inner:for_root",
                     "libinner.so.1");
}

TEST(a_musl_program_has_its_loader_for_a_libc)
{
    SCOPED(finding)
    struct finding finding = {.context.command = (char *[]){FIXTURES "/inside_libc-musl", NULL}};

    assert_file(&finding, "c:inet_pton", "/lib/ld-musl-x86_64.so.1");
    assert_file(&finding, "pthread:pthread_create", "/lib/ld-musl-x86_64.so.1");
}

TEST(a_script_has_the_libraries_of_its_interpreter)
{
    char script[] = "/tmp/wholestack-script-XXXXXX";
    AUTO_CLOSE int fd = mkstemp(script);
    SCOPED(finding) struct finding finding = {.context.command = (char *[]){script, NULL}};

    dprintf(fd, "#!/usr/bin/env %s\n", SITES "/app-rpath");
    assert_file(&finding, "outer:outer", SITES "/near/libouter.so.1");
    unlink(script);
}

TEST(each_process_gives_the_file_that_it_has_mapped)
{
    SCOPED(finding) struct finding finding = {0};

    finding_start(&finding, "LD_LIBRARY_PATH=" SITES "/far exec " SITES "/app-runpath");
    assert_file(&finding, "outer:outer", SITES "/far/libouter.so.1");
    finding_start(&finding, "exec " SITES "/app-rpath");
    assert_ok(finding_try(&finding, "outer:outer"));
    assert_int_equal(finding.sites.count, 2);
    assert_file(&finding, "c:inet_pton", libc_path());
}

TEST(a_library_not_yet_loaded_is_found_by_the_settings_of_the_process)
{
    SCOPED(finding) struct finding finding = {0};

    finding_start(&finding, "LD_LIBRARY_PATH=" SITES "/far exec sh -c 'echo; kill -STOP $$'");
    assert_file(&finding, "outer:outer", SITES "/far/libouter.so.1");
}

TEST(a_replaced_library_is_the_one_still_mapped)
{
    char folder[] = "/tmp/wholestack-sites-XXXXXX", text[3 * PATH_MAX], kept[PATH_MAX];

    if (geteuid())
        skip();
    assert_non_null(mkdtemp(folder));

    SCOPED(finding) struct finding finding = {0};
    snprintf(text, sizeof(text), "cd %s && cp %s/far/* . && LD_LIBRARY_PATH=. exec %s/app-runpath", folder,
             SITES, SITES);
    finding_start(&finding, text);
    assert_int_equal(pclose(oracle("cd %s && ln libouter.so.1 kept && cp --remove-destination %s/near/* .",
                                   folder, SITES)),
                     0);

    snprintf(kept, sizeof(kept), "%s/kept", folder);
    snprintf(text, sizeof(text), "p:%s/libouter.so.1:outer", folder);
    assert_file(&finding, "outer:outer", kept);
    assert_file(&finding, text, kept);
    assert_int_equal(pclose(oracle("rm -r %s", folder)), 0);
    assert_ok(finding_try(&finding, text));
}

TEST(names_and_paths_are_those_of_the_mount_namespace)
{
    if (geteuid())
        skip();

    SCOPED(finding) struct finding loaded = {0};
    SCOPED(finding) struct finding unloaded = {0};
#define FAR_OVER_NEAR "exec unshare -m sh -c 'mount --bind " SITES "/far " SITES "/near && "
    finding_start(&loaded, FAR_OVER_NEAR "exec " SITES "/app-rpath'");
    finding_start(&unloaded, FAR_OVER_NEAR "echo && kill -STOP $$'");
    assert_file(&loaded, "outer:outer", SITES "/far/libouter.so.1");
    assert_file(&loaded, "p:" SITES "/near/libouter.so.1:outer", SITES "/far/libouter.so.1");
    assert_file(&unloaded, "p:" SITES "/near/libouter.so.1:outer", SITES "/far/libouter.so.1");
}

RUN_TESTS(T(every_spelling_of_libc_means_one_file), T(names_that_moved_into_libc_are_found_there),
          T(a_bare_name_may_be_a_program_on_path), T(a_file_that_cannot_be_probed_is_explained),
          T(rpath_comes_before_the_library_path_and_is_inherited), T(runpath_comes_after_the_library_path),
          T(a_preloaded_library_takes_the_place_of_its_namesake), T(a_musl_program_has_its_loader_for_a_libc),
          T(a_script_has_the_libraries_of_its_interpreter), T(each_process_gives_the_file_that_it_has_mapped),
          T(a_library_not_yet_loaded_is_found_by_the_settings_of_the_process),
          T(a_replaced_library_is_the_one_still_mapped), T(names_and_paths_are_those_of_the_mount_namespace))
