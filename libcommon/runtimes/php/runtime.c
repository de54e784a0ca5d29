#include "runtimes/php/interpreter.h"
#include "runtimes/php/php.h"

static struct error *php_open(const struct runtime_context *context, void **state)
{
    struct php *php = *state = malloc(sizeof(*php));

    TRY_ALLOC(php);
    *php = (struct php){.context = context, .stack.runtime = RUNTIME_PHP};
    return NULL;
}

static void php_close(void *state)
{
    AUTO_FREE struct php *php = state;

    map_deinit_with_values(&php->engines);
    interpreted_stack_deinit(&php->stack);
    free(php->calls.items);
    text_deinit(&php->name);
    text_deinit(&php->class);
    text_deinit(&php->file);
    text_deinit(&php->title);
}

static struct function_range function_named(const struct object *object, const char *name)
{
    struct elf_symbol symbol;

    return elf_symbol_named(object, name, false, &symbol)
               ? (struct function_range){symbol.value, symbol.value + symbol.size}
               : (struct function_range){0};
}

static struct error *detect(void *state, const struct module *module, struct runtime_info *file)
{
    struct php *php = state;
    struct elf_symbol symbol;

    if (!php_find_evaluator(module->object, &symbol))
        return NULL;
    file->php = php_read_offsets(module->object, module->name, &symbol, php->context->warnings);
    if (!file->php.current_frame)
        return NULL;

    AUTO_FREE struct php_engine *engine = calloc(1, sizeof(*engine));
    TRY_ALLOC(engine);
    engine->execute_ex = (struct function_range){symbol.value, symbol.value + symbol.size};
    engine->zend_call_function = function_named(module->object, "zend_call_function");
    engine->zend_fiber_switch_context = function_named(module->object, "zend_fiber_switch_context");
    TRY_ALLOC(map_put(&php->engines, (uintptr_t)module, engine));
    engine = NULL;
    return NULL;
}

static enum coverage attach(const struct runtime_info *file, uint64_t bias, struct runtime_info *process)
{
    if (!file->php.current_frame)
        return COVERS_NOTHING;
    process->php = file->php;
    process->php.current_frame += bias;
    process->php.evaluator += bias;
    return COVERS_STACKS;
}

static void forget(void *state, const struct module *module)
{
    free(map_remove(&((struct php *)state)->engines, (uintptr_t)module));
}

static const struct wait_rule wait_rules[] = {
    {HELD_UP, .functions = PATTERNS("curl_multi_select", "mysqli_poll", "mysqli::poll")},
    {IDLE, .functions = PATTERNS("fcgi_accept_request", "stream_socket_accept")},
    {0},
};

static struct frame_names *names_of(void *state)
{
    return &((struct php *)state)->stack.names;
}

const struct runtime php_runtime = {
    .name = "php",
    .frame_type = "php",
    .program = "php",
    .own_files = {"libphp", "opcache.so"},
    .sources = {"*.php", "*.phtml", "*eval()'d code", "Command line code"},
    .wait_rules = wait_rules,
    .truncations = INTERPRETED_TRUNCATIONS("PHP"),
    .unwinder = &php_unwinder,
    .open = php_open,
    .close = php_close,
    .names = names_of,
    .detect = detect,
    .attach = attach,
    .forget = forget,
    .step = php_step,
    .merge = php_merge,
};
