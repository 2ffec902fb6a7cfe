package {{ package }};

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;

/** Finds the class that has called {@link NativeLoader}, and what its class loader can see. */
final class Callers {
    /** Java 8's only public way to list the classes on the stack. It is never installed. */
    private static final class Java8Stack extends SecurityManager {
        static List<Class<?>> classes() {
            return Arrays.asList(new Java8Stack().getClassContext());
        }
    }

    private Callers() {}

    /** Returns the nearest caller that can see NativeLoader, which the JDK's classes cannot, or else NativeLoader. */
    static Class<?> nearest() {
        List<Class<?>> stack = stack();
        for (Class<?> type : stack.subList(stack.indexOf(NativeLoader.class) + 1, stack.size())) {
            if (type != NativeLoader.class && usesThisPackage(type.getClassLoader())) {
                return type;
            }
        }
        return NativeLoader.class;
    }

    /** A class loader with a NativeLoader of its own may have another version, and looks after itself. */
    static boolean usesThisPackage(ClassLoader loader) {
        return find(NativeLoader.class.getName(), loader) == NativeLoader.class;
    }

    /** Returns a class without initializing it, or null if the class loader has none of that name. */
    static Class<?> find(String name, ClassLoader loader) {
        try {
            return Class.forName(name, false, loader);
        } catch (ClassNotFoundException | LinkageError error) {
            return null;
        }
    }

    /** Lists the classes on the stack, the innermost first. StackWalker is called by reflection, as Java 8 has none. */
    private static List<Class<?>> stack() {
        Class<?> walker = find("java.lang.StackWalker", null);
        if (walker == null) {
            return Java8Stack.classes();
        }
        try {
            Class<?> option = Class.forName("java.lang.StackWalker$Option");
            Object withClasses = option.getField("RETAIN_CLASS_REFERENCE").get(null);
            Object instance = walker.getMethod("getInstance", option).invoke(null, withClasses);
            List<Object> frames = new ArrayList<>();
            walker.getMethod("forEach", Consumer.class).invoke(instance, (Consumer<Object>) frames::add);
            Method classOf = Class.forName("java.lang.StackWalker$StackFrame").getMethod("getDeclaringClass");
            List<Class<?>> classes = new ArrayList<>();
            for (Object frame : frames) {
                classes.add((Class<?>) classOf.invoke(frame));
            }
            return classes;
        } catch (ReflectiveOperationException error) {
            throw new UnsatisfiedLinkError("cannot find the class that asks for it: " + error);
        }
    }
}
