import java.nio.file.Files;
import java.nio.file.Path;
import javax.tools.ToolProvider;

/** Runs javac without end, on a class with many generic calls and lambdas. */
public class Recompile {
    public static void main(String[] arguments) throws Exception {
        StringBuilder source = new StringBuilder("import java.util.*; class Generated {");

        for (int i = 0; i < 150; i++)
            source.append("long count" + i + "(List<String> words) {"
                + " return words.stream().map(w -> w + " + i + ").filter(w -> w.length() > 2).count(); }");
        Files.writeString(Path.of("Generated.java"), source + "}");
        while (ToolProvider.getSystemJavaCompiler().run(null, null, null, "Generated.java") == 0)
            continue;
    }
}
