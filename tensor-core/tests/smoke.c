/* Smoke test: lists the ops and checks one matrix product on the CPU. */
#include <stdio.h>

#include <tensor_core.h>

static int fail(const char *step, const char *reason) {
    fprintf(stderr, "smoke: %s: %s\n", step, reason);
    return 1;
}

static int check_product(const tc_tensor *product) {
    static const float expected[] = {58, 64, 139, 154};
    const size_t *shape = tc_tensor_shape(product);
    const float *values = tc_tensor_data(product);

    if (tc_tensor_rank(product) != 2 || shape[0] != 2 || shape[1] != 2)
        return fail("matmul", "the result is not 2 x 2");
    printf("matmul: %g %g %g %g\n", values[0], values[1], values[2], values[3]);
    for (size_t i = 0; i < 4; i++)
        if (values[i] != expected[i])
            return fail("matmul", "expected 58 64 139 154");
    return 0;
}

int main(void) {
    static const size_t a_shape[] = {2, 3}, b_shape[] = {3, 2};
    static const float a_values[] = {1, 2, 3, 4, 5, 6}, b_values[] = {7, 8, 9, 10, 11, 12};

    if (tc_abi_version() != TC_ABI_VERSION)
        return fail("abi", "the library does not fit the header");

    printf("ops:");
    for (size_t i = 0; i < tc_op_count(); i++)
        printf(" %s", tc_op_name(i));
    printf("\n");

    tc_tensor *a = tc_tensor_new(a_shape, 2, a_values);
    tc_tensor *b = tc_tensor_new(b_shape, 2, b_values);
    const tc_tensor *inputs[] = {a, b};
    tc_tensor *product = a && b ? tc_op_run("matmul", inputs, 2) : NULL;
    int status = product ? check_product(product) : fail("matmul", tc_last_error());
    tc_tensor_free(product);
    tc_tensor_free(b);
    tc_tensor_free(a);

    printf("build: %s\n", tc_build_info());
    return status;
}
