package {{ package }};

import java.io.IOException;
import java.net.URL;
import java.nio.file.Path;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;

/** One variant's jar on the class path. */
final class Backend {
    private static final String DATA = "variant.properties";
    private static final String PROBE = "libprobe.so";

    private final URL resource;
    private final Properties data;

    private Backend(URL resource) {
        this.resource = resource;
        this.data = Release.read(resource);
    }

    /** Lists the variants on the class path, the most preferred first. Of several versions, the loader's own wins. */
    static Map<Variant, Backend> installed() {
        Map<Variant, Backend> found = new LinkedHashMap<>();
        ClassLoader[] loaders = {Backend.class.getClassLoader(), Thread.currentThread().getContextClassLoader()};
        for (Variant row : Release.VARIANTS) {
            for (ClassLoader loader : loaders) {
                for (URL resource : resources(loader, Release.ROOT + row.classifier + "/" + DATA)) {
                    found.merge(row, new Backend(resource), (first, next) -> first.isCurrent() ? first : next);
                }
            }
        }
        return found;
    }

    private static List<URL> resources(ClassLoader loader, String name) {
        try {
            return Collections.list(loader == null ? ClassLoader.getSystemResources(name) : loader.getResources(name));
        } catch (IOException error) {
            throw new UnsatisfiedLinkError("cannot search the class path: " + error);
        }
    }

    private boolean isCurrent() {
        return data.getProperty("version").equals(Release.VERSION);
    }

    private Path extract(String folder, List<String> names) throws Unfit {
        Map<String, Long> sizes = new LinkedHashMap<>();
        names.forEach(name -> sizes.put(name, Long.valueOf(data.getProperty("size." + name))));
        return Extraction.extract(resource, folder, sizes);
    }

    /** Loads this jar's probe, if it has one and none is loaded. A failure here shows again in {@link #prepare}. */
    void offerProbe() {
        String digest = data.getProperty("probe");
        for (int copy = 0; digest != null && isCurrent() && !Probe.isLoaded(); copy++) {
            try {
                if (Probe.load(extract(digest + "-" + copy, Collections.singletonList(PROBE)).resolve(PROBE))) {
                    return;
                }
            } catch (Unfit reason) {
                return;
            }
        }
    }

    /** Returns the library's file, with its SDK loaded and checked. */
    Path prepare() throws Unfit {
        if (!isCurrent()) {
            throw new Unfit("is installed as version " + data.getProperty("version")
                    + ", but the loader is version " + Release.VERSION);
        }
        Path folder = extract(data.getProperty("digest"), Release.list(data, "files"));
        if (!Release.list(data, "runtime").isEmpty() || data.stringPropertyNames().stream().anyMatch(key -> key.startsWith("env."))) {
            offerProbe();
        }
        Sdk.prepare(data, folder);
        return folder.resolve(data.getProperty("library"));
    }
}
