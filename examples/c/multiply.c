/* Multiplies two matrices. With an archive unpacked and its lib/pkgconfig on PKG_CONFIG_PATH:
 *
 *     cc multiply.c $(pkg-config --cflags --libs tensor-core)
 */
#include <stdio.h>

#include <tensor_core.h>

int main(void) {
    tc_tensor *a = tc_tensor_new((size_t[]){2, 3}, 2, (float[]){1, 2, 3, 4, 5, 6});
    tc_tensor *b = tc_tensor_new((size_t[]){3, 2}, 2, (float[]){7, 8, 9, 10, 11, 12});
    tc_tensor *product = tc_op_run("matmul", (const tc_tensor *[]){a, b}, 2);
    if (!product) {
        fprintf(stderr, "%s\n", tc_last_error());
        return 1;
    }
    const float *values = tc_tensor_data(product);
    printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
    tc_tensor_free(a);
    tc_tensor_free(b);
    tc_tensor_free(product);
    return 0;
}
