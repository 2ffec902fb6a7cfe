package {{ package }};

import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.net.URL;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Collections;
import java.util.List;
import java.util.function.Supplier;
import java.util.zip.CRC32;

/** One file that is to be extracted, and how to tell that a copy of it is intact. */
final class PackedFile {
    /** Its path in the extracted directory, such as {@code lib/libx.so.1}. */
    final String path;
    final long size;
    /** Its CRC-32, or null if the jar does not say. It is checked at every start, so it has to be fast. */
    final Long crc;
    final boolean isExecutable;
    /** The places that may have its contents, the most likely first. */
    final Supplier<List<URL>> sources;

    PackedFile(String path, long size, Long crc, boolean isExecutable, Supplier<List<URL>> sources) {
        this.path = path;
        this.size = size;
        this.crc = crc;
        this.isExecutable = isExecutable;
        this.sources = sources;
    }

    /** Describes a library that is on disk already. */
    static PackedFile ofLibrary(Path file) throws IOException {
        List<URL> sources = Collections.singletonList(file.toUri().toURL());
        return new PackedFile("lib/" + file.getFileName(), Files.size(file), crcOf(file), true, () -> sources);
    }

    /** Describes the same contents under another name, which no search for plugins matches. */
    PackedFile copy(int number) {
        return new PackedFile(path + ".copy" + number, size, crc, isExecutable, sources);
    }

    /** On a noexec mount no file counts as executable. */
    boolean isIntactIn(Path folder) {
        Path file = resolve(folder, path);
        try {
            return (!isExecutable || Files.isExecutable(file)) && hasContentsOf(file);
        } catch (IOException error) {
            return false;
        }
    }

    boolean hasContentsOf(Path file) throws IOException {
        return Files.size(file) == size && (crc == null || crcOf(file) == crc);
    }

    private static long crcOf(Path file) throws IOException {
        CRC32 sum = new CRC32();
        byte[] buffer = new byte[1 << 16];
        try (InputStream in = Files.newInputStream(file)) {
            for (int count = in.read(buffer); count >= 0; count = in.read(buffer)) {
                sum.update(buffer, 0, count);
            }
        }
        return sum.getValue();
    }

    /** Names a file in UTF-8, as native code expects. {@link Path#resolve} would use the locale, which may be ASCII. */
    static Path resolve(Path folder, String path) {
        StringBuilder uri = new StringBuilder(folder.toUri().toString());
        if (uri.charAt(uri.length() - 1) != '/') {
            uri.append('/');
        }
        for (byte unit : path.getBytes(StandardCharsets.UTF_8)) {
            if (unit == '/') {
                uri.append('/');
            } else {
                uri.append('%').append(Integer.toHexString(unit >> 4 & 15)).append(Integer.toHexString(unit & 15));
            }
        }
        return Paths.get(URI.create(uri.toString()));
    }
}
