#include "capture/kernel_namer.h"

#include <bpf/bpf.h>

static const char *ask_kernel(void *context, uint64_t address)
{
    struct kernel_name_service *service = context;
    struct bpf_test_run_opts run = {.sz = sizeof(run), .ctx_in = &address, .ctx_size_in = sizeof(address)};

    if (bpf_prog_test_run_opts(service->program, &run) || run.retval ||
        bpf_map_lookup_elem(service->map, &(uint32_t){0}, service->text))
        return "";
    return service->text;
}

struct kernel_namer kernel_namer_for(const struct bpf_object *bpf, struct kernel_name_service *service)
{
    service->program = bpf_program__fd(bpf_object__find_program_by_name(bpf, "name_kernel_address"));
    service->map = bpf_object__find_map_fd_by_name(bpf, "kernel_name");
    return (struct kernel_namer){.name = ask_kernel, .context = service};
}
