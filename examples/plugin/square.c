/* A tensor-core plugin that adds the op "square".
 *
 *     cc -shared -fPIC -I tensor-core/include examples/plugin/square.c -o square.so
 *
 * Load it into any variant with tc_plugin_load("./square.so").
 */
#include <tensor_core_plugin.h>

static const char *same_shape(const tc_view *inputs, size_t *shape, size_t *rank,
                              void *user_data) {
    (void)user_data;
    *rank = inputs[0].rank;
    for (size_t axis = 0; axis < inputs[0].rank; axis++)
        shape[axis] = inputs[0].shape[axis];
    return NULL;
}

static const char *square(const tc_view *inputs, const tc_view *output, void *user_data) {
    (void)user_data;
    for (size_t i = 0; i < output->len; i++)
        output->data[i] = inputs[0].data[i] * inputs[0].data[i];
    return NULL;
}

int32_t tc_plugin_init(const tc_host *host) {
    const tc_op_desc op = {
        .abi_version = TC_PLUGIN_ABI_VERSION,
        .struct_size = sizeof(tc_op_desc),
        .name = "square",
        .input_count = 1,
        .shape = same_shape,
        .kernel = square,
    };
    return host->op_register(&op);
}
