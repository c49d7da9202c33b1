import java.io.*;
import java.math.BigDecimal;
import java.nio.file.*;
import java.time.*;
import java.time.format.DateTimeFormatter;
import java.util.*;
import java.util.regex.*;
import org.apache.spark.sql.*;
import scala.jdk.javaapi.CollectionConverters;

/**
 * An embedded Spark with a Paimon catalog at $WAREHOUSE. Each line of standard input is SQL. Its answer is the rows
 * of its queries as merger's JSON lines, or {"error":…} in place of the rest, and then {"end":true}.
 */
public class SparkSql {
  static final Pattern TOKEN = Pattern.compile("(?s)'[^']*+'|`[^`]*+`|--[^\\n]*+|/\\*.*?\\*/|\\w++|.");
  static final DateTimeFormatter STAMP = DateTimeFormatter.ofPattern("uuuu-MM-dd'T'HH:mm:ss.SSSSSS");
  static final String ALTER = "(?is)^(ALTER\\s+TABLE\\s+\\S+\\s+)";

  /** Patterns that translate Flink's DDL to Spark's, so that a script for `merger sql` runs here unchanged. */
  static final String[][] DDL = {
    {"(?is)^(CREATE\\s+TABLE\\b.*\\)\\s*)WITH(\\s*\\(\\s*')", "$1TBLPROPERTIES$2"},
    {ALTER + "SET\\s*\\(", "$1SET TBLPROPERTIES ("},
    {ALTER + "RESET\\s*\\(", "$1UNSET TBLPROPERTIES ("},
    {ALTER + "(ADD|DROP|RENAME)\\b\\s*+(?!(COLUMNS?|PARTITION|IF|TO)\\b)", "$1$2 COLUMN "},
    {ALTER + "MODIFY\\s+(\\S+)", "$1ALTER COLUMN $2 TYPE"},
  };

  public static void main(String[] args) throws Exception {
    Path warehouse =
        Path.of(Objects.requireNonNull(System.getenv("WAREHOUSE"), "WAREHOUSE is not set")).toAbsolutePath();
    SparkSession.Builder builder = SparkSession.builder().master("local[2]")
        .config("spark.ui.enabled", false)
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.sql.shuffle.partitions", 2)
        .config("spark.sql.leafNodeDefaultParallelism", 1) // One INSERT ... VALUES, one file: row ids follow the text.
        .config("spark.sql.session.timeZone", "UTC")
        .config("spark.sql.datetime.java8API.enabled", true)
        .config("spark.sql.extensions", "org.apache.paimon.spark.extensions.PaimonSparkSessionExtensions")
        .config("spark.sql.catalog.lake", "org.apache.paimon.spark.SparkCatalog")
        .config("spark.sql.catalog.lake.warehouse", warehouse.toString())
        .config("spark.sql.catalog.lake.cache-enabled", false) // Other engines write between statements.
        .config("spark.sql.warehouse.dir", warehouse.resolveSibling("spark").toString())
        .config("spark.sql.defaultCatalog", "lake");
    SparkSession spark = builder.getOrCreate();
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    for (String request; (request = requests.readLine()) != null; System.out.println("{\"end\":true}")) {
      try {
        for (String sql : split(request)) {
          Dataset<Row> result = spark.sql(sql); // Anything but a query has run when this returns.
          if (sql.matches("(?is)(SELECT|WITH|SHOW|DESC).*"))
            for (Row row : result.collectAsList()) System.out.println(json(row));
        }
      } catch (Throwable e) {
        if (System.getenv("PEER_TRACE") != null) e.printStackTrace();
        while (e.getCause() != null) e = e.getCause();
        System.out.println("{\"error\":" + quote(e.toString()) + "}");
      }
    }
    System.exit(0);
  }

  /** Splits at semicolons outside strings and comments; translates ROW, ARRAY[...], BYTES and DDL for Spark. */
  static List<String> split(String text) {
    List<String> statements = new ArrayList<>();
    StringBuilder current = new StringBuilder();
    Deque<String> closers = new ArrayDeque<>();
    text += "\n;";
    String previous = "";
    for (Matcher token = TOKEN.matcher(text); token.find(); previous = token.group()) {
      String piece = token.group();
      if (piece.startsWith("--") || (piece.startsWith("/*") && !piece.startsWith("/*+"))) continue;
      if (piece.equals(";")) {
        String sql = current.toString().strip();
        for (String[] rule : DDL) sql = sql.replaceFirst(rule[0], rule[1]);
        if (!sql.isEmpty()) statements.add(sql);
        current.setLength(0);
      } else if (piece.equals("[")) {
        boolean literal = previous.equalsIgnoreCase("ARRAY");
        closers.push(literal ? ")" : "]");
        current.append(literal ? "(" : "[");
      } else if (piece.equals("]") && !closers.isEmpty()) {
        current.append(closers.pop());
      } else if (piece.equalsIgnoreCase("ROW") && "<(".indexOf(text.charAt(token.end())) >= 0) {
        current.append("STRUCT");
      } else {
        current.append(piece.equals("BYTES") ? "BINARY" : piece);
      }
    }
    return statements;
  }

  static String json(Object value) {
    if (value == null) return "null";
    if (value instanceof Row row) {
      StringJoiner out = new StringJoiner(",", "{", "}");
      for (int i = 0; i < row.size(); i++) out.add(quote(row.schema().fieldNames()[i]) + ":" + json(row.get(i)));
      return out.toString();
    }
    if (value instanceof scala.collection.Map<?, ?> map) {
      StringJoiner out = new StringJoiner(",", "{", "}");
      CollectionConverters.asJava(map).forEach((k, v) -> out.add(quote(String.valueOf(k)) + ":" + json(v)));
      return out.toString();
    }
    if (value instanceof scala.collection.Seq<?> items) {
      StringJoiner out = new StringJoiner(",", "[", "]");
      CollectionConverters.asJava(items).forEach(item -> out.add(json(item)));
      return out.toString();
    }
    if (value instanceof byte[] bytes) return quote(Base64.getEncoder().encodeToString(bytes));
    if (value instanceof BigDecimal decimal) return quote(decimal.toPlainString());
    if (value instanceof LocalDateTime stamp) return quote(STAMP.format(stamp)); // Spark forgets the precision.
    if (value instanceof Instant instant) return quote(STAMP.format(instant.atOffset(ZoneOffset.UTC)) + "Z");
    if (value instanceof Boolean || (value instanceof Number number && Double.isFinite(number.doubleValue())))
      return value.toString();
    return quote(value.toString());
  }

  static String quote(String text) {
    StringBuilder out = new StringBuilder("\"");
    for (char c : text.toCharArray())
      out.append(c == '"' || c == '\\' ? "\\" + c : c < ' ' ? String.format("\\u%04x", (int) c) : String.valueOf(c));
    return out.append('"').toString();
  }
}
