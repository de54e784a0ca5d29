#include "probe/sites/fexit.h"

#include <bpf/bpf.h>
#include <string.h>

/* Returns a descriptor, or -1. */
static int open_module_btf(const char *module)
{
    for (uint32_t id = 0; !bpf_btf_get_next_id(id, &id);) {
        char name[64] = "";
        struct bpf_btf_info info = {.name = (uintptr_t)name, .name_len = sizeof(name)};
        AUTO_CLOSE int btf = bpf_btf_get_fd_by_id(id);

        if (!bpf_obj_get_info_by_fd(btf, &info, &(uint32_t){sizeof(info)}) && info.kernel_btf &&
            !strcmp(name, module))
            return take_fd(&btf);
    }
    return -1;
}

bool fexit_can_hook(const struct kernel_function *function)
{
    const struct bpf_insn do_nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                          {.code = BPF_JMP | BPF_EXIT}};
    AUTO_CLOSE int module = function->module ? open_module_btf(function->module) : -1;

    if (function->module && module < 0)
        return false;

    const struct bpf_prog_load_opts load = {
        .sz = sizeof(load),
        .expected_attach_type = BPF_TRACE_FEXIT,
        .attach_btf_id = function->btf_id,
        .attach_btf_obj_fd = (uint32_t)MAX(module, 0),
    };
    AUTO_CLOSE int program =
        bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "GPL", do_nothing, ARRAY_SIZE(do_nothing), &load);
    AUTO_CLOSE int link = program < 0 ? -1 : bpf_link_create(program, 0, BPF_TRACE_FEXIT, NULL);
    return link >= 0;
}
