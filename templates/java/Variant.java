package {{ package }};

import java.util.List;
import java.util.Properties;
import java.util.stream.Collectors;

/** What one variant needs of a host. Compute capabilities have no dot: 75 is 7.5, and 0 is none. */
final class Variant {
    final String name;
    final String classifier;
    final String platform;
    final String glibc;
    final List<String> cpuFeatures;
    final List<Integer> nativeCode;
    final int ptx;
    final int newest;
    final String nativeDriver;
    final String ptxDriver;
    /** Says that it is deprecated or was dropped, or is empty. */
    final String notice;

    Variant(Properties data, String prefix) {
        name = data.getProperty(prefix + "name");
        classifier = data.getProperty(prefix + "classifier");
        platform = data.getProperty(prefix + "platform");
        glibc = data.getProperty(prefix + "glibc");
        cpuFeatures = Release.list(data, prefix + "cpuFeatures");
        nativeCode = Release.list(data, prefix + "native").stream().map(Integer::valueOf).collect(Collectors.toList());
        ptx = Integer.parseInt(data.getProperty(prefix + "ptx", "0"));
        newest = Integer.parseInt(data.getProperty(prefix + "newest", "0"));
        nativeDriver = data.getProperty(prefix + "nativeDriver");
        ptxDriver = data.getProperty(prefix + "ptxDriver");
        notice = data.getProperty(prefix + "notice");
    }

    boolean needsGpu() {
        return nativeDriver != null;
    }
}
