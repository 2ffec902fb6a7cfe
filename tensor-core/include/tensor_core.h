/* The C API of tensor-core: dense, row-major float tensors and ops on them.
 *
 * Every function may be called from any thread. A function that fails returns
 * NULL (or 0) and leaves the reason in tc_last_error(). Every build exports the
 * same functions, whichever backends it holds.
 */
#ifndef TENSOR_CORE_H
#define TENSOR_CORE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What tc_abi_version() returns in a library that fits this header. */
#define TC_ABI_VERSION 1

/* The most axes that a tensor can have. */
#define TC_MAX_RANK 8

/* A handle on a reference-counted buffer. Release it with tc_tensor_free(). */
typedef struct tc_tensor tc_tensor;

/* Where a buffer lives. The GPU is the first visible CUDA device. */
typedef enum { TC_DEVICE_CPU = 0, TC_DEVICE_GPU = 1 } tc_device;

/* The ABI version of the loaded library. */
uint32_t tc_abi_version(void);

/* One line of JSON: "version", "variant", "backends", "linkage" and, where they
 * are built in, "cuda", "archs" and "cudnn" (the loaded cuDNN's own number, such
 * as 7605). Needs no GPU or driver. The string is never freed. */
const char *tc_build_info(void);

/* Why this thread's latest failed call failed, or "" if none has. Never NULL.
 * The string is valid until the thread's next failed call or tc_plugin_load(). */
const char *tc_last_error(void);

/* A CPU tensor with a copy of `values`, or with zeros if `values` is NULL.
 * An axis may have length 0. Rank 0 is a scalar, and `shape` may then be NULL. */
tc_tensor *tc_tensor_new(const size_t *shape, size_t rank, const float *values);

/* A new handle on the same buffer, which lives until its last handle is freed. */
tc_tensor *tc_tensor_share(const tc_tensor *tensor);

/* Releases one handle. NULL is ignored. */
void tc_tensor_free(tc_tensor *tensor);

/* The number of axes. */
size_t tc_tensor_rank(const tc_tensor *tensor);

/* The length of each axis. Valid until this handle is freed. */
const size_t *tc_tensor_shape(const tc_tensor *tensor);

/* The number of elements. */
size_t tc_tensor_len(const tc_tensor *tensor);

/* The elements: a CUDA device pointer if the tensor is on the GPU. A write shows
 * in every handle on the buffer, and must not overlap a call that reads it. */
float *tc_tensor_data(const tc_tensor *tensor);

/* Where the buffer lives. */
tc_device tc_tensor_device(const tc_tensor *tensor);

/* A copy on `device`, even if the tensor is there already. TC_DEVICE_GPU fails
 * if the build has no GPU backend, or the machine no usable GPU. */
tc_tensor *tc_tensor_to(const tc_tensor *tensor, tc_device device);

/* The number of ops, those of plugins included. */
size_t tc_op_count(void);

/* The name of an op. An op keeps its index, and the string is never freed. */
const char *tc_op_name(size_t index);

/* Runs an op on the device that all its inputs are on, waits for it, and returns
 * a new tensor there.
 *
 *   add, mul   two tensors of one shape, element by element
 *   relu       one tensor; NaN stays NaN
 *   softmax    one tensor, along its last axis
 *   matmul     [M, K] and [K, N] give [M, N]
 *   conv2d     [N, C, H, W] and [O, C, KH, KW] give [N, O, H-KH+1, W-KW+1]:
 *              cross-correlation with stride 1 and no padding
 */
tc_tensor *tc_op_run(const char *name, const tc_tensor *const *inputs, size_t count);

#ifdef __cplusplus
}
#endif

#endif
