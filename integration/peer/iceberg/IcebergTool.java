import java.io.*;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.*;
import java.time.format.DateTimeFormatter;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.expressions.*;
import org.apache.iceberg.hadoop.HadoopTables;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.util.ByteBuffers;

/**
 * Iceberg's Java library. It answers each line of standard input, whose fields are separated by tabs, and ends each
 * answer with the line {"end":true}. Times have six digits of a second.
 *
 * <pre>
 * scan FOLDER[@SNAPSHOT] [COLUMN OPERATOR VALUE]   the rows as JSON lines; the operator is =, &lt;, &gt;= or null
 * count FOLDER COLUMN OPERATOR VALUE               the number of those rows
 * </pre>
 */
public class IcebergTool {
  static final DateTimeFormatter STAMP = DateTimeFormatter.ofPattern("uuuu-MM-dd'T'HH:mm:ss.SSSSSS");

  public static void main(String[] args) throws Exception {
    PrintStream out = new PrintStream(new BufferedOutputStream(System.out), false, StandardCharsets.UTF_8);
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    HadoopTables tables = new HadoopTables(new Configuration());
    for (String line; (line = in.readLine()) != null; ) {
      String[] f = line.split("\t", -1), place = f[1].split("@");
      Table table = tables.load(place[0]);
      IcebergGenerics.ScanBuilder scan = IcebergGenerics.read(table);
      if (place.length > 1) scan.useSnapshot(Long.parseLong(place[1]));
      if (f.length > 2) scan.where(filter(f[2], f[3], literal(table.schema().findType(f[2]), f[4])));
      if (f[0].equals("count")) scan.select(f[2]);
      int count = 0;
      try (CloseableIterable<Record> rows = scan.build()) {
        for (Record row : rows) {
          count++;
          if (f[0].equals("scan")) out.println(json(row));
        }
      } catch (RuntimeException e) {
        out.println("{\"error\":" + quote(e.toString()) + "}");
      }
      if (f[0].equals("count")) out.println("{\"n\":" + count + "}");
      out.println("{\"end\":true}");
      out.flush();
    }
    System.exit(0);
  }

  static Expression filter(String column, String operator, Object value) {
    return switch (operator) {
      case "=" -> Expressions.equal(column, value);
      // The library ranks null lowest, where SQL leaves it out.
      case "<" -> Expressions.and(Expressions.notNull(column), Expressions.lessThan(column, value));
      case ">=" -> Expressions.greaterThanOrEqual(column, value);
      default -> Expressions.isNull(column);
    };
  }

  static Object literal(Type type, String text) {
    return switch (type.typeId()) {
      case BOOLEAN -> Boolean.valueOf(text);
      case INTEGER, LONG -> Long.valueOf(text);
      case FLOAT -> Float.valueOf(text);
      case DOUBLE -> Double.valueOf(text);
      case DECIMAL -> new BigDecimal(text);
      case TIMESTAMP -> text.replace(' ', 'T') + (type.toString().endsWith("tz") ? "Z" : "");
      default -> text;
    };
  }

  static String json(Object value) {
    if (value == null) return "null";
    if (value instanceof Record row) {
      StringJoiner out = new StringJoiner(",", "{", "}");
      for (var field : row.struct().fields()) {
        if (field.fieldId() < Integer.MAX_VALUE - 200) // Higher ids belong to metadata columns.
          out.add(quote(field.name()) + ":" + json(row.getField(field.name())));
      }
      return out.toString();
    }
    if (value instanceof Map<?, ?> map) {
      StringJoiner out = new StringJoiner(",", "{", "}");
      map.forEach((k, v) -> out.add(quote(String.valueOf(k)) + ":" + json(v)));
      return out.toString();
    }
    if (value instanceof List<?> items) {
      StringJoiner out = new StringJoiner(",", "[", "]");
      items.forEach(item -> out.add(json(item)));
      return out.toString();
    }
    if (value instanceof ByteBuffer bytes)
      return quote(Base64.getEncoder().encodeToString(ByteBuffers.toByteArray(bytes)));
    if (value instanceof BigDecimal decimal) return quote(decimal.toPlainString());
    if (value instanceof LocalTime time) return quote(DateTimeFormatter.ofPattern("HH:mm:ss.SSSSSS").format(time));
    if (value instanceof LocalDateTime stamp) return quote(STAMP.format(stamp));
    if (value instanceof OffsetDateTime stamp) return quote(STAMP.format(stamp) + "Z");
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
