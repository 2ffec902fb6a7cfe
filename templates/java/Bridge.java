package {{ package }};

import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.file.Path;
import java.security.ProtectionDomain;

/**
 * Calls {@code System.load} for another class loader.
 *
 * <p>A library belongs to the class loader of the class that makes that call, so a small class is defined there.
 */
final class Bridge {
    /** How many classes have been defined. A class loader takes each name only once. */
    private static int count;

    private Bridge() {}

    /** Loads a library into the class loader of {@code neighbor}. */
    static void load(Class<?> neighbor, Path library) {
        try {
            if (neighbor.getClassLoader() == Bridge.class.getClassLoader()) {
                System.load(library.toString());
            } else {
                define(neighbor).getMethod("load", String.class).invoke(null, library.toString());
            }
        } catch (InvocationTargetException error) {
            throw failure(neighbor, error.getCause());
        } catch (ReflectiveOperationException | IOException | RuntimeException | LinkageError error) {
            throw failure(neighbor, error);
        }
    }

    private static UnsatisfiedLinkError failure(Class<?> neighbor, Throwable cause) {
        if (cause instanceof UnsatisfiedLinkError) {
            return (UnsatisfiedLinkError) cause;
        }
        String message = "loading it for the class loader of " + neighbor.getName() + " failed: " + cause;
        if (cause instanceof IllegalAccessException) {
            message += "\nhelp: open the package of that class to the module " + Bridge.class.getPackage().getName()
                    + ", or put the jars of " + Release.NAME + " in the same class loader";
        } else if (cause instanceof NoClassDefFoundError) {
            message += "\nhelp: call NativeLoader.load() from a class that can see the classes which JNI_OnLoad needs";
        }
        return (UnsatisfiedLinkError) new UnsatisfiedLinkError(message).initCause(cause);
    }

    /** Defines the class in the package of {@code neighbor}. Java 8 has other means for that than later versions. */
    private static Class<?> define(Class<?> neighbor) throws ReflectiveOperationException, IOException {
        String name = neighbor.getName() + "$$NativeLoader" + System.identityHashCode(Bridge.class) + "_" + count++;
        byte[] bytes = classFile(name);
        Class<?> module = Callers.find("java.lang.Module", null);
        if (module == null) {
            Method define = ClassLoader.class.getDeclaredMethod(
                    "defineClass", String.class, byte[].class, int.class, int.class, ProtectionDomain.class);
            define.setAccessible(true);
            return (Class<?>) define.invoke(
                    neighbor.getClassLoader(), name, bytes, 0, bytes.length, neighbor.getProtectionDomain());
        }
        Method moduleOf = Class.class.getMethod("getModule");
        module.getMethod("addReads", module).invoke(moduleOf.invoke(Bridge.class), moduleOf.invoke(neighbor));
        Object lookup = MethodHandles.class.getMethod("privateLookupIn", Class.class, MethodHandles.Lookup.class)
                .invoke(null, neighbor, MethodHandles.lookup());
        return (Class<?>) MethodHandles.Lookup.class.getMethod("defineClass", byte[].class).invoke(lookup, bytes);
    }

    /** Assembles {@code public final class NAME { public static void load(String file) { System.load(file); } }}. */
    private static byte[] classFile(String name) throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        DataOutputStream out = new DataOutputStream(bytes);
        out.writeInt(0xcafebabe);
        shorts(out, 0, 52, 12); // Java 8, with the constants 1 to 11
        String[] texts = {
            name.replace('.', '/'), "java/lang/Object", "java/lang/System", "load", "(Ljava/lang/String;)V", "Code",
        };
        for (String text : texts) {
            out.writeByte(1); // 1 to 6: the texts
            out.writeUTF(text);
        }
        for (int text = 1; text <= 3; text++) {
            out.writeByte(7); // 7 to 9: the three classes
            shorts(out, text);
        }
        out.writeByte(12); // 10: the name and the type of both methods
        shorts(out, 4, 5);
        out.writeByte(10); // 11: System.load
        shorts(out, 9, 10);
        shorts(out, 0x1031, 7, 8, 0, 0, 1); // public, final and synthetic; no interface, no field and one method
        shorts(out, 0x0009, 4, 5, 1, 6); // public and static, with code
        byte[] code = {0x2a, (byte) 0xb8, 0, 11, (byte) 0xb1}; // aload_0, invokestatic 11, return
        out.writeInt(12 + code.length);
        shorts(out, 1, 1); // the sizes of the stack and of the locals
        out.writeInt(code.length);
        out.write(code);
        shorts(out, 0, 0, 0); // no exception handler, and no attribute of the code or of the class
        return bytes.toByteArray();
    }

    private static void shorts(DataOutputStream out, int... values) throws IOException {
        for (int value : values) {
            out.writeShort(value);
        }
    }
}
