package {{ package }};

import java.io.IOException;
import java.lang.reflect.Modifier;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.function.IntFunction;

/**
 * Loads a library that has JNI functions.
 *
 * <p>A JVM looks for a native method only in the libraries of its class's own class loader, and gives each file to one
 * class loader. So each class loader with such classes gets a copy of the file.
 */
final class JniCore {
    private final JniExports exports;
    /** Gives the file of a copy by its number. */
    private final IntFunction<Path> files;
    /** Whether the first copy may be in the process because this loader's own user has opened it with an FFI. */
    private boolean isFirstCopyOurs;

    /** The copy that each class loader owns. The keys are weak, so that an application can be undeployed. */
    private final Map<ClassLoader, Path> owned = new WeakHashMap<>();
    /** The copy behind the classes that each class loader sees, or null if it sees none. */
    private final Map<ClassLoader, Path> seen = new WeakHashMap<>();
    /** The copy behind each caller that declares native methods, if JNI_OnLoad registers them. */
    private final Map<Class<?>, Path> registered = new WeakHashMap<>();
    /** The class loaders whose copies must never be unloaded. */
    private final List<ClassLoader> kept = new ArrayList<>();
    /** The copy whose JNI_OnLoad is running. That may initialize a class which asks for the library again. */
    private Path loading;

    JniCore(JniExports exports, IntFunction<Path> files, boolean isFirstCopyOurs) {
        this.exports = exports;
        this.files = files;
        this.isFirstCopyOurs = isFirstCopyOurs;
    }

    /** Returns the copy that the caller uses, or null if there is none yet. */
    Path loadedCopy() {
        return copyFor(Callers.nearest().getClassLoader());
    }

    private Path copyFor(ClassLoader caller) {
        for (ClassLoader loader : Arrays.asList(caller, Thread.currentThread().getContextClassLoader())) {
            if (seen.get(loader) != null) {
                return seen.get(loader);
            }
        }
        return owned.get(JniCore.class.getClassLoader());
    }

    /** Makes the native methods work in the classes that this package, the caller or its thread can see. */
    Path load() {
        Class<?> caller = Callers.nearest();
        if (exports.classes.isEmpty()) {
            return loadForRegisteredMethods(caller);
        }
        loadForClassesOf(JniCore.class.getClassLoader());
        loadForClassesOf(caller.getClassLoader());
        loadForClassesOf(Thread.currentThread().getContextClassLoader());
        Path copy = copyFor(caller.getClassLoader());
        // Without the Java classes, the library's C functions may still be wanted.
        return copy != null ? copy : loadFor(JniCore.class);
    }

    private void loadForClassesOf(ClassLoader loader) {
        if (seen.containsKey(loader)) {
            return;
        }
        Path copy = null;
        if (Callers.usesThisPackage(loader)) {
            for (String name : exports.classes) {
                Class<?> found = Callers.find(name, loader);
                if (found != null) {
                    copy = loadFor(found);
                }
            }
        }
        seen.put(loader, copy);
    }

    /** JNI_OnLoad looks its classes up in the class loader that loads it, as if the caller had called System.load. */
    private Path loadForRegisteredMethods(Class<?> caller) {
        ClassLoader loader = caller.getClassLoader();
        boolean isDeclaring = declaresNativeMethod(caller);
        Path copy = loading != null ? loading : seen.get(loader);
        if (copy == null && !isDeclaring) {
            // Another copy would take over the methods of a class that is in use.
            copy = registered.keySet().stream().filter(type -> Callers.find(type.getName(), loader) == type)
                    .map(registered::get).findFirst().orElse(null);
        }
        if (copy == null) {
            copy = loadFor(caller);
            // The methods may be those of a parent's class, which would crash if their code went away with the caller.
            if (!isDeclaring && registered.keySet().stream().noneMatch(type -> type.getClassLoader() == loader)) {
                kept.add(loader);
            }
        }
        if (isDeclaring) {
            registered.put(caller, copy);
        }
        seen.put(loader, copy);
        return copy;
    }

    private static boolean declaresNativeMethod(Class<?> type) {
        try {
            return Arrays.stream(type.getDeclaredMethods()).anyMatch(it -> Modifier.isNative(it.getModifiers()));
        } catch (LinkageError error) {
            return false;
        }
    }

    /** Gives the first free copy to the class loader of {@code type}, unless that has one. */
    private Path loadFor(Class<?> type) {
        ClassLoader loader = type.getClassLoader();
        for (int number = 0; !owned.containsKey(loader); number++) {
            Path file = files.apply(number);
            // A copy can outlive its class loader, with state that refers to classes which are gone.
            if (isMapped(file) && !(number == 0 && isFirstCopyOurs)) {
                continue;
            }
            isFirstCopyOurs = false;
            owned.put(loader, file);
            loading = file;
            try {
                Bridge.load(type, file);
            } catch (UnsatisfiedLinkError error) {
                owned.remove(loader);
                seen.values().removeIf(file::equals);
                registered.values().removeIf(file::equals);
                // JNI_OnLoad may have met another library that is taken, and no copy of this one would help.
                if (!Sdk.isTaken(error) || !error.getMessage().contains(realPath(file) + " ")) {
                    throw error;
                }
            } finally {
                loading = null;
            }
        }
        return owned.get(loader);
    }

    private static boolean isMapped(Path file) {
        String path = " " + new String(realPath(file).getBytes(StandardCharsets.UTF_8), StandardCharsets.ISO_8859_1);
        String maps = Host.text("/proc/self/maps");
        return maps.contains(path + "\n") || maps.contains(path + " (deleted)\n");
    }

    private static String realPath(Path file) {
        try {
            return file.toRealPath().toString();
        } catch (IOException error) {
            return file.toString();
        }
    }
}
