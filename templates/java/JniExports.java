package {{ package }};

import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.Set;
import java.util.TreeSet;

/**
 * The JNI functions that a library exports. They are read from the file, because a library that the user names has no
 * jar to describe it.
 */
final class JniExports {
    /** The first bytes of a 64-bit, little-endian ELF file. */
    private static final long ELF64 = 0x0102_464c_457fL;
    private static final int SECTION_SIZE = 64;
    private static final int SYMBOL_SIZE = 24;
    private static final int SHT_DYNSYM = 11;

    /** The classes whose native methods it implements under the names that JNI looks for. */
    final Set<String> classes = new TreeSet<>();
    private boolean hasOnLoad;

    private JniExports() {}

    boolean isEmpty() {
        return classes.isEmpty() && !hasOnLoad;
    }

    /** Finds none in a file that is not a valid library. Loading it then tells what is wrong. */
    static JniExports read(Path library) {
        JniExports exports = new JniExports();
        try (RandomAccessFile file = new RandomAccessFile(library.toFile(), "r")) {
            ByteBuffer header = read(file, 0, 64);
            if ((header.getLong(0) & 0xffff_ffff_ffffL) != ELF64) {
                return exports;
            }
            ByteBuffer sections = read(file, header.getLong(40), header.getChar(60) * SECTION_SIZE);
            for (int section = 0; section < sections.limit(); section += SECTION_SIZE) {
                if (sections.getInt(section + 4) == SHT_DYNSYM) {
                    int names = sections.getInt(section + 40) * SECTION_SIZE;
                    exports.addSymbols(contents(file, sections, section), contents(file, sections, names));
                }
            }
            return exports;
        } catch (IOException | IndexOutOfBoundsException error) {
            return new JniExports();
        }
    }

    private static ByteBuffer contents(RandomAccessFile file, ByteBuffer sections, int section) throws IOException {
        return read(file, sections.getLong(section + 24), sections.getLong(section + 32));
    }

    private static ByteBuffer read(RandomAccessFile file, long offset, long size) throws IOException {
        if (size < 0 || size > Math.min(file.length(), Integer.MAX_VALUE)) {
            throw new IOException("a section is larger than its file");
        }
        byte[] bytes = new byte[(int) size];
        file.seek(offset);
        file.readFully(bytes);
        return ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
    }

    private void addSymbols(ByteBuffer symbols, ByteBuffer nameTable) {
        String names = new String(nameTable.array(), StandardCharsets.ISO_8859_1);
        for (int symbol = 0; symbol < symbols.limit(); symbol += SYMBOL_SIZE) {
            int start = symbols.getInt(symbol);
            boolean isDefined = symbols.getShort(symbol + 6) != 0;
            if (isDefined && names.startsWith("JNI_OnLoad\0", start)) {
                hasOnLoad = true;
            } else if (isDefined && names.startsWith("Java_", start)) {
                addClassOf(names.substring(start + "Java_".length(), names.indexOf('\0', start)));
            }
        }
    }

    /** Takes {@code CLASS_METHOD[__SIGNATURE]}, in which {@code _1} is an underscore and {@code _0xxxx} any letter. */
    private void addClassOf(String function) {
        String dotted = function.replaceFirst("__(?![01]).*", "").replaceAll("_(?![01])", ".");
        String[] pieces = dotted.substring(0, Math.max(0, dotted.lastIndexOf('.'))).split("_");
        StringBuilder name = new StringBuilder(pieces[0]);
        for (int index = 1; index < pieces.length; index++) {
            String piece = pieces[index];
            if (piece.matches("0[0-9a-f]{4}.*")) {
                name.append((char) Integer.parseInt(piece.substring(1, 5), 16)).append(piece.substring(5));
            } else {
                name.append('_').append(piece.substring(1));
            }
        }
        if (name.length() > 0) {
            classes.add(name.toString());
        }
    }
}
