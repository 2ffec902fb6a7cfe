package dev.tensorcore.tensor_core;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Prints what the Java loader's rule gives each host of the file. */
final class Choose {
    private Choose() {}

    public static void main(String[] arguments) throws IOException {
        Files.readAllLines(Paths.get(arguments[0])).stream().filter(line -> line.startsWith("linux")).forEach(line -> {
            String[] cells = line.split(" +");
            Host host = new Host(cells[0], cells[1].equals("musl") ? null : cells[1], Arrays.asList(cells[2]));
            if (!cells[3].equals("none")) {
                String table = cells[3] + cells[4].replace("none", "").replaceAll("([^,]+),?", "\n" + cells[3] + ", $1, GPU-0");
                host.setGpus(table, cells[5].equals("*") ? null : cells[5].equals("-") ? "" : cells[5]);
            }
            Map<String, String> rejected = new LinkedHashMap<>();
            List<String> answer = new ArrayList<>();
            Rule.choose(Release.VARIANTS, host, rejected).forEach(row -> answer.add(row.name));
            rejected.forEach((name, reason) -> answer.add(name + " " + reason));
            System.out.println(String.join("|", answer));
        });
    }
}
