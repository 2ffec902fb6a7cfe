/* A plugin that the tests embed: the op "sum", which claims the ABI version CLAIMED_ABI. */
#include <tensor_core_plugin.h>

static const char *scalar(const tc_view *inputs, size_t *shape, size_t *rank, void *user_data) {
    (void)shape;
    (void)user_data;
    *rank = 0;
    return inputs[0].rank == 1 ? NULL : "needs a vector";
}

static const char *sum(const tc_view *inputs, const tc_view *output, void *user_data) {
    (void)user_data;
    for (size_t i = 0; i < inputs[0].len; i++)
        output->data[0] += inputs[0].data[i];
    return NULL;
}

int32_t tc_plugin_init(const tc_host *host) {
    static const tc_op_desc op = {CLAIMED_ABI, sizeof(tc_op_desc), "sum", 1, scalar, sum, NULL};
    if (host->abi_version != TC_PLUGIN_ABI_VERSION || host->struct_size != sizeof(tc_host))
        return 1;
    return host->op_register(&op);
}
