import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.stream.IntStream;
import org.apache.flink.table.data.conversion.*;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.utils.TypeConversions;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.data.serializer.InternalRowSerializer;
import org.apache.paimon.flink.*;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.operation.LocalOrphanFilesClean;
import org.apache.paimon.options.ExpireConfig;
import org.apache.paimon.predicate.*;
import org.apache.paimon.table.*;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.utils.*;

/**
 * Paimon's Java library, without the cost of a Flink job. It answers each line of standard input, whose fields are
 * separated by tabs, and ends each answer with the line {"end":true}.
 *
 * <pre>
 * scan FOLDER [COLUMN OPERATOR VALUE]   the rows as JSON lines; the operator is =, &lt;, &gt;= or null
 * count FOLDER COLUMN OPERATOR VALUE    the number of those rows
 * totals FOLDER                         the benchmarks' totals, and on a second line a hash of all cells
 * sums FOLDER [COLUMN...]               the number of rows and the sums of integer columns, and then that hash
 * time FOLDER                           the milliseconds that reading all cells takes
 * maintain FOLDER                       expires all snapshots but the newest, and removes orphan files of a day ago
 * make FUNCTION FIRST STEP COUNT        a serialised bitmap or sketch of evenly spaced numbers, in base64
 * size FUNCTION BASE64 BASE64           how many values Paimon finds in the union of two
 * </pre>
 */
public class PaimonTool {
  public static void main(String[] args) throws Exception {
    PrintStream out = new PrintStream(new BufferedOutputStream(System.out), false, StandardCharsets.UTF_8);
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      String[] f = line.split("\t", -1);
      switch (f[0]) {
        case "scan", "count" -> scan(out, f);
        case "totals", "time" -> totals(out, f);
        case "sums" -> sums(out, f);
        case "maintain" -> maintain(f[1]);
        case "make" -> out.println(Base64.getEncoder().encodeToString(
            make(f[1], Long.parseLong(f[2]), Long.parseLong(f[3]), Integer.parseInt(f[4]))));
        default -> out.println(size(f[1], Base64.getDecoder().decode(f[2]), Base64.getDecoder().decode(f[3])));
      }
      out.println("{\"end\":true}");
      out.flush();
    }
    System.exit(0);
  }

  static void maintain(String folder) throws Exception {
    FileStoreTable table = FileStoreTableFactory.create(LocalFileIO.create(), new Path(folder));
    ExpireConfig keepOne = ExpireConfig.builder().snapshotRetainMin(1).snapshotRetainMax(1).build();
    table.newExpireSnapshots().config(keepOne).expire();
    new LocalOrphanFilesClean(table).clean();
  }

  static void scan(PrintStream out, String[] f) throws Exception {
    Table table = FileStoreTableFactory.create(LocalFileIO.create(), new Path(f[1]));
    ReadBuilder builder = table.newReadBuilder();
    if (f.length > 2) {
      PredicateBuilder where = new PredicateBuilder(table.rowType());
      int column = where.indexOf(f[2]);
      var type = table.rowType().getTypeAt(column);
      Object value = type instanceof org.apache.paimon.types.FloatType
          ? Float.valueOf(f[4]) : TypeUtils.castFromString(f[4], type);
      builder.withFilter(switch (f[3]) {
        case "=" -> where.equal(column, value);
        case "<" -> where.lessThan(column, value);
        case ">=" -> where.greaterOrEqual(column, value);
        default -> where.isNull(column);
      });
      if (f[0].equals("count")) builder.withProjection(new int[] {column});
    }
    var rows = builder.newRead().executeFilter().createReader(builder.newScan().plan());
    if (f[0].equals("count")) {
      int[] count = {0};
      rows.forEachRemaining(row -> count[0]++);
      out.println("{\"n\":" + count[0] + "}");
      return;
    }
    RowType type = LogicalTypeConversion.toLogicalType(table.rowType());
    DataStructureConverter<Object, Object> converter =
        DataStructureConverters.getConverter(TypeConversions.fromLogicalToDataType(type));
    converter.open(PaimonTool.class.getClassLoader());
    rows.forEachRemaining(row -> out.println(FlinkSql.json(converter.toExternal(new FlinkRowData(row)), type)));
  }

  static void totals(PrintStream out, String[] f) throws Exception {
    long started = System.nanoTime();
    Table table = FileStoreTableFactory.create(LocalFileIO.create(), new Path(f[1]));
    List<String> names = table.rowType().getFieldNames();
    int[] qty = IntStream.range(0, names.size()).filter(i -> names.get(i).endsWith("_qty")).toArray();
    InternalRowSerializer cells = new InternalRowSerializer(table.rowType());
    ReadBuilder builder = table.newReadBuilder();
    long[] sums = new long[4];
    builder.newRead().createReader(builder.newScan().plan()).forEachRemaining(row -> {
      BinaryRow copy = cells.toBinaryRow(row);
      sums[0]++;
      for (int column : qty) { // A group's hits follow its qty.
        if (!copy.isNullAt(column)) sums[1] += copy.getInt(column);
        if (!copy.isNullAt(column + 1)) sums[2] += copy.getLong(column + 1);
      }
      if (f[0].equals("totals")) sums[3] += copy.hashCode();
    });
    if (f[0].equals("time")) out.println((System.nanoTime() - started) / 1_000_000);
    else out.printf("{\"n\":%d,\"qty\":%d,\"hits\":%d}%n%d%n", sums[0], sums[1], sums[2], sums[3]);
  }

  static void sums(PrintStream out, String[] f) throws Exception {
    Table table = FileStoreTableFactory.create(LocalFileIO.create(), new Path(f[1]));
    var type = table.rowType();
    List<String> names = List.of(f).subList(2, f.length);
    var getters = names.stream().map(type::getFieldIndex)
        .map(column -> InternalRow.createFieldGetter(type.getTypeAt(column), column)).toList();
    InternalRowSerializer cells = new InternalRowSerializer(type);
    ReadBuilder builder = table.newReadBuilder();
    long[] rowsAndHash = new long[2], sums = new long[names.size()];
    builder.newRead().createReader(builder.newScan().plan()).forEachRemaining(row -> {
      rowsAndHash[0]++;
      rowsAndHash[1] += cells.toBinaryRow(row).hashCode();
      for (int i = 0; i < sums.length; i++)
        if (getters.get(i).getFieldOrNull(row) instanceof Number cell) sums[i] += cell.longValue();
    });
    out.print("{\"n\":" + rowsAndHash[0]);
    for (int i = 0; i < sums.length; i++) out.print(",\"" + names.get(i) + "\":" + sums[i]);
    out.println("}\n" + rowsAndHash[1]);
  }

  static byte[] make(String function, long first, long step, int count) throws IOException {
    long[] wide = new long[count];
    Arrays.setAll(wide, i -> first + step * i);
    int[] narrow = Arrays.stream(wide).mapToInt(n -> (int) n).toArray();
    return switch (function) {
      case "rbm32" -> RoaringBitmap32.bitmapOf(narrow).serialize();
      case "rbm64" -> RoaringBitmap64.bitmapOf(wide).serialize();
      case "hll_sketch" -> HllSketchUtil.sketchOf(narrow);
      default -> ThetaSketch.sketchOf(narrow);
    };
  }

  static long size(String function, byte[] a, byte[] b) throws Exception {
    switch (function) {
      case "rbm32":
        RoaringBitmap32 x = new RoaringBitmap32(), y = new RoaringBitmap32();
        x.deserialize(java.nio.ByteBuffer.wrap(a));
        y.deserialize(java.nio.ByteBuffer.wrap(b));
        x.or(y);
        return x.getCardinality();
      case "rbm64":
        var u = new org.apache.paimon.shade.org.roaringbitmap.longlong.Roaring64Bitmap();
        var v = new org.apache.paimon.shade.org.roaringbitmap.longlong.Roaring64Bitmap();
        u.deserialize(new DataInputStream(new ByteArrayInputStream(a)));
        v.deserialize(new DataInputStream(new ByteArrayInputStream(b)));
        u.or(v); // It looks each of v's keys up in u's tree, and adds those that it does not find.
        return u.getLongCardinality();
      case "hll_sketch":
        return Math.round(org.apache.paimon.shade.org.apache.datasketches.hll.HllSketch
            .heapify(HllSketchUtil.union(a, b)).getCompositeEstimate());
      default:
        return Math.round(org.apache.paimon.shade.org.apache.datasketches.theta.Sketches.wrapSketch(
            org.apache.paimon.shade.org.apache.datasketches.memory.Memory.wrap(ThetaSketch.union(a, b))).getEstimate());
    }
  }
}
