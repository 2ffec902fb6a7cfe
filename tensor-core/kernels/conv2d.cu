/* Direct cross-correlation, for builds without cuDNN: one item per output element. */

KERNEL conv2d_f32(const float *input, const float *filter, float *out, usize n, usize c, usize h,
                  usize w, usize o, usize kh, usize kw) {
    const usize oh = h - kh + 1, ow = w - kw + 1;
    FOR_EACH_ITEM(i, n * o * oh * ow) {
        const usize x = i % ow, y = i / ow % oh, plane = i / (ow * oh);
        const float *image = input + plane / o * c * h * w;
        const float *tap = filter + plane % o * c * kh * kw;

        float sum = 0.0f;
        for (usize channel = 0; channel < c; channel++)
            for (usize dy = 0; dy < kh; dy++)
                for (usize dx = 0; dx < kw; dx++)
                    sum += image[(channel * h + y + dy) * w + x + dx] * *tap++;
        out[i] = sum;
    }
}
