package {{ package }};

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.stream.Collectors;

/** Finds, loads and checks the SDK libraries that a variant needs. */
final class Sdk {
    private static final List<String> CALLS = Arrays.asList("value", "pointer", "property");

    private Sdk() {}

    static boolean isTaken(UnsatisfiedLinkError error) {
        return String.valueOf(error.getMessage()).contains("another classloader");
    }

    /** A library that another class loader has loaded is in the process, which is all that its users need. */
    static void open(Path library) {
        try {
            System.load(library.toString());
        } catch (UnsatisfiedLinkError error) {
            if (!isTaken(error)) {
                throw error;
            }
        }
    }

    /** Loads each linked library by its full path, so that the dynamic loader searches for none. */
    static void prepare(Properties data, Path own) throws Unfit {
        List<String> names = new ArrayList<>(Release.list(data, "hostLibraries"));
        List<String> linked = new ArrayList<>(names);
        names.addAll(Release.list(data, "runtime"));
        linked.addAll(Release.list(data, "linked"));
        Map<String, File> files = names.isEmpty() ? new LinkedHashMap<>() : find(data, own, names);
        for (String key : data.stringPropertyNames()) {
            if (key.startsWith("env.") && Probe.isLoaded()) {
                Probe.setDefault(key.substring("env.".length()), data.getProperty(key));
            }
        }
        for (String name : linked) {
            try {
                open(files.get(name).toPath());
            } catch (UnsatisfiedLinkError error) {
                throw new Unfit("cannot load " + name + ": " + error.getMessage());
            }
            if (data.containsKey(name + ".version")) {
                check(data, name, files.get(name));
            }
        }
    }

    private static Map<String, File> find(Properties data, Path own, List<String> names) throws Unfit {
        List<String> unset = new ArrayList<>();
        Set<File> folders = folders(data, own, names, unset);
        Map<String, File> files = new LinkedHashMap<>();
        List<String> missing = new ArrayList<>();
        for (String name : names) {
            File file = folders.stream().map(folder -> new File(folder, name)).filter(Sdk::is64Bit).findFirst().orElse(null);
            files.put(name, file);
            if (file == null) {
                missing.add(name + otherVersion(name, folders));
            }
        }
        if (!missing.isEmpty()) {
            List<String> places = folders.stream().filter(File::isDirectory).map(File::toString).collect(Collectors.toList());
            places.addAll(unset);
            throw new Unfit("needs " + String.join(", ", missing) + "; searched in " + String.join(", ", places));
        }
        return files;
    }

    /** The search order: bundled libraries, the library path, the SDK's environment variables, the system. */
    private static Set<File> folders(Properties data, Path own, List<String> names, List<String> unset) {
        List<String> folders = new ArrayList<>(Arrays.asList(own.toString()));
        folders.addAll(Arrays.asList(variable("LD_LIBRARY_PATH", unset).split(":")));
        String target = "targets/" + Host.platform().replace("linux-", "") + "-linux/lib";
        for (String name : Release.list(data, "sdkVariables")) {
            String root = variable(name, unset);
            for (String below : root.isEmpty() ? new String[0] : new String[] {target, "lib64", "lib/intel64", "lib"}) {
                folders.add(root + "/" + below);
            }
        }
        for (String text : Host.text("/etc/ld.so.cache").split("\0")) {
            if (text.startsWith("/") && names.stream().anyMatch(name -> text.contains("/" + stem(name)))) {
                folders.add(new File(text).getParent());
            }
        }
        folders.addAll(Arrays.asList(System.getProperty("java.library.path", "").split(":")));
        return folders.stream().filter(folder -> !folder.isEmpty()).map(folder -> new File(folder).getAbsoluteFile())
                .collect(Collectors.toCollection(LinkedHashSet::new));
    }

    private static String variable(String name, List<String> unset) {
        String value = System.getenv().getOrDefault(name, "");
        if (value.isEmpty()) {
            unset.add("$" + name + " (not set)");
        }
        return value;
    }

    private static String stem(String name) {
        return name.substring(0, name.indexOf(".so") + ".so".length());
    }

    private static boolean is64Bit(File file) {
        try (InputStream in = Files.newInputStream(file.toPath())) {
            return in.read() == 0x7f && in.skip(3) == 3 && in.read() == 2;
        } catch (IOException error) {
            return false;
        }
    }

    private static String otherVersion(String name, Set<File> folders) {
        for (File folder : folders) {
            File[] others = folder.listFiles((parent, file) -> file.startsWith(stem(name) + "."));
            if (others != null && others.length > 0) {
                Arrays.sort(others);
                return " (found " + others[0] + ", another version)";
            }
        }
        return "";
    }

    /** Asks by SONAME, since a library that the process already had wins over the one that was found. */
    private static void check(Properties data, String name, File file) throws Unfit {
        String title = data.getProperty(name + ".title");
        String built = data.getProperty(name + ".version");
        List<String> units = Release.list(data, name + ".units");
        int call = CALLS.indexOf(data.getProperty(name + ".call"));
        long number = Probe.isLoaded() ? Probe.version(name, data.getProperty(name + ".function"), call) : 0;
        String found = units.stream().map(steps -> decode(number, steps.split("/"))).filter(it -> !it.startsWith("0"))
                .findFirst().orElseGet(() -> inName(file));
        int parts = units.get(0).split("/").length;
        if (found != null && (Rule.part(found, 0) != Rule.part(built, 0) || Rule.isOlder(found, built, parts))) {
            String wanted = Arrays.stream(built.split("\\.")).limit(parts).collect(Collectors.joining("."));
            throw new Unfit("needs " + title + " " + wanted + " or a later " + Rule.part(built, 0) + ".x, and "
                    + loadedFile(name, file) + " is " + title + " " + found);
        }
    }

    private static String decode(long number, String[] steps) {
        List<String> parts = new ArrayList<>();
        long rest = number;
        for (String step : steps) {
            parts.add(Long.toString(rest / Long.parseLong(step)));
            rest %= Long.parseLong(step);
        }
        return String.join(".", parts);
    }

    /** Returns 7.6.5 for a symlink to libx.so.7.6.5. A file that is named by its SONAME alone tells nothing new. */
    private static String inName(File file) {
        try {
            String real = file.getCanonicalFile().getName();
            return real.equals(file.getName()) || !real.contains(".so.") ? null : real.substring(real.indexOf(".so.") + 4);
        } catch (IOException error) {
            return null;
        }
    }

    /** Another file of this name that the process has, or else {@code found}. */
    private static String loadedFile(String name, File found) {
        return Arrays.stream(Host.text("/proc/self/maps").split("\n")).filter(line -> line.contains("/" + name))
                .map(line -> line.substring(line.indexOf('/'))).filter(path -> !path.startsWith(found.toString()))
                .findFirst().orElse(found.toString());
    }
}
