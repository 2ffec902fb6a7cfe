/* The element-wise ops: one item per element. */

KERNEL add_f32(const float *a, const float *b, float *out, usize len) {
    FOR_EACH_ITEM(i, len) { out[i] = a[i] + b[i]; }
}

KERNEL mul_f32(const float *a, const float *b, float *out, usize len) {
    FOR_EACH_ITEM(i, len) { out[i] = a[i] * b[i]; }
}

KERNEL relu_f32(const float *x, float *out, usize len) {
    /* fmaxf would turn NaN into zero. */
    FOR_EACH_ITEM(i, len) { out[i] = x[i] < 0.0f ? 0.0f : x[i]; }
}
