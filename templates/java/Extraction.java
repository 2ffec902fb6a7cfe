package {{ package }};

import java.io.IOException;
import java.io.InputStream;
import java.net.URISyntaxException;
import java.net.URL;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Copies libraries out of a jar: once for each content, completely or not at all, however many JVMs try at once. */
final class Extraction {
    private Extraction() {}

    /** Returns a directory named {@code name} that contains the files next to {@code resource}. */
    static Path extract(URL resource, String name, Map<String, Long> sizes) throws Unfit {
        List<String> failures = new ArrayList<>();
        String shared = System.getProperty("java.io.tmpdir") + "/" + Release.NAME + "-native-" + System.getProperty("user.name");
        for (String root : roots(shared)) {
            try {
                Path folder = Paths.get(root).toAbsolutePath().resolve(name);
                if (root.equals(shared)) {
                    claim(folder.getParent());
                }
                if (!isWhole(folder, sizes)) {
                    fill(folder, resource, sizes);
                }
                return folder;
            } catch (IOException | InvalidPathException error) {
                failures.add(root + " (" + error + ")");
            }
        }
        throw new Unfit("cannot be extracted to " + String.join(" or ", failures) + "; set " + Release.ENV_PREFIX
                + "_CACHE to a directory that is writable and not mounted noexec");
    }

    private static List<String> roots(String shared) {
        List<String> roots = new ArrayList<>();
        String own = Release.setting("CACHE");
        if (own != null) {
            roots.add(own);
            return roots;
        }
        String cache = System.getenv("XDG_CACHE_HOME");
        String home = System.getenv("HOME") != null ? System.getenv("HOME") : System.getProperty("user.home");
        cache = cache != null && cache.startsWith("/") ? cache : home + "/.cache";
        if (cache.startsWith("/")) {
            roots.add(cache + "/" + Release.NAME + "-native");
        }
        roots.add(shared);
        return roots;
    }

    /** In a directory that all users share, another user could have put a library under our name. */
    private static void claim(Path root) throws IOException {
        Files.createDirectories(root, PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rwx------")));
        if (Files.isSymbolicLink(root) || !Files.getOwner(root).equals(Files.getOwner(Paths.get("/proc/self")))) {
            throw new IOException("it belongs to another user");
        }
    }

    /** On a noexec mount no file counts as executable. */
    private static boolean isWhole(Path folder, Map<String, Long> sizes) {
        return sizes.keySet().stream().allMatch(name -> isWhole(folder.resolve(name), sizes.get(name)));
    }

    private static boolean isWhole(Path file, long size) {
        return Files.isExecutable(file) && file.toFile().length() == size;
    }

    private static void fill(Path folder, URL resource, Map<String, Long> sizes) throws IOException {
        Files.createDirectories(folder);
        // A file lock keeps other processes out, and an interned string other class loaders.
        synchronized (folder.toString().intern()) {
            try (FileChannel lock = FileChannel.open(folder.resolve(".lock"), StandardOpenOption.CREATE, StandardOpenOption.WRITE)) {
                lock.lock();
                for (String name : sizes.keySet()) {
                    if (!isWhole(folder.resolve(name), sizes.get(name))) {
                        copy(beside(resource, name), folder.resolve(name), sizes.get(name));
                    }
                }
            }
        }
    }

    /** The temporary file has a fixed name, so that the next JVM replaces what a killed one left. */
    private static void copy(URL source, Path target, long size) throws IOException {
        Path aside = target.resolveSibling(".aside");
        try (InputStream in = Release.open(source)) {
            if (Files.copy(in, aside, StandardCopyOption.REPLACE_EXISTING) != size) {
                throw new IOException(source + " does not have the size that it was packaged with");
            }
            if (!aside.toFile().setExecutable(true, false) || !Files.isExecutable(aside)) {
                throw new IOException("it is mounted noexec");
            }
            Files.move(aside, target, StandardCopyOption.ATOMIC_MOVE);
        } finally {
            Files.deleteIfExists(aside);
        }
    }

    /** Uses the same jar, even if another file on the class path has the same name. */
    private static URL beside(URL resource, String name) throws IOException {
        String text = resource.toExternalForm();
        try {
            return new java.net.URI(text.substring(0, text.lastIndexOf('/') + 1).replace(" ", "%20") + name).toURL();
        } catch (URISyntaxException error) {
            throw new IOException(error);
        }
    }
}
