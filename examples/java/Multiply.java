import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import dev.tensorcore.tensor_core.NativeLoader;
import java.util.Arrays;

/** Multiplies two matrices through JNA. The class path needs JNA, the loader and a variant's jar. */
public final class Multiply {
    public interface Core extends Library {
        Pointer tc_tensor_new(long[] shape, long rank, float[] values);

        Pointer tc_op_run(String name, Pointer[] inputs, long count);

        Pointer tc_tensor_data(Pointer tensor);

        void tc_tensor_free(Pointer tensor);

        String tc_last_error();
    }

    private Multiply() {}

    public static void main(String[] arguments) {
        Core core = Native.load(NativeLoader.load().toString(), Core.class);
        Pointer a = core.tc_tensor_new(new long[] {2, 3}, 2, new float[] {1, 2, 3, 4, 5, 6});
        Pointer b = core.tc_tensor_new(new long[] {3, 2}, 2, new float[] {7, 8, 9, 10, 11, 12});
        Pointer product = core.tc_op_run("matmul", new Pointer[] {a, b}, 2);
        if (product == null) {
            throw new IllegalStateException(core.tc_last_error());
        }
        System.out.println(NativeLoader.variant() + " " + Arrays.toString(core.tc_tensor_data(product).getFloatArray(0, 4)));
        Arrays.asList(a, b, product).forEach(core::tc_tensor_free);
    }
}
