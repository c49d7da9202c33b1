import java.io.*;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.*;

/**
 * Runs many SQL files on Flink, one after another, so that they share the cost of starting a JVM. Each file gets a new
 * table environment.
 *
 * <p>Each line of standard input is a request, with tabs between its fields. The first field is the path of a SQL file.
 * Each further field is either a variable for that file, as $NAME=VALUE, or a Flink option, as KEY=VALUE. The answer is
 * the rows of the file's queries as JSON lines, then {"error":…} if a statement fails, and then {"end":true}.
 */
public class FlinkScripts {
  public static void main(String[] args) throws Exception {
    LocalClusters.install();
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String request; (request = requests.readLine()) != null; ) {
      String[] fields = request.split("\t");
      Map<String, String> variables = new HashMap<>(), options = new HashMap<>();
      for (int i = 1; i < fields.length; i++) {
        String[] pair = fields[i].split("=", 2);
        if (pair[0].startsWith("$")) variables.put(pair[0].substring(1), pair[1]);
        else options.put(pair[0], pair[1]);
      }
      for (String failure : FlinkSql.runFile(Path.of(fields[0]), variables, options))
        System.out.println("{\"error\":" + FlinkSql.quote(failure) + "}");
      System.out.println("{\"end\":true}");
    }
    System.exit(0);
  }
}
