import java.util.*;
import java.util.regex.Pattern;
import java.util.stream.*;

/** A service that is busy for a tenth of the time, in the JDK's collections, streams and regular expressions. */
public class Steady {
    static final Pattern ORDER = Pattern.compile("(\\w+)-(\\d+)");
    static final Random RANDOM = new Random();
    static volatile Object result;

    static void serve() {
        result = IntStream.range(0, 200)
            .mapToObj(i -> ORDER.matcher(String.format("item%x-%d", RANDOM.nextInt(50), i)))
            .filter(matcher -> matcher.matches())
            .collect(Collectors.groupingBy(
                matcher -> matcher.group(1), TreeMap::new, Collectors.summingInt(matcher -> Integer.parseInt(matcher.group(2)))));
    }

    public static void main(String[] arguments) throws InterruptedException {
        for (;;) {
            for (long until = System.nanoTime() + 10_000_000; System.nanoTime() < until;)
                serve();
            Thread.sleep(90);
        }
    }
}
