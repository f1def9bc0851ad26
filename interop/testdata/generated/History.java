import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.TreeSet;
import org.apache.iceberg.PartitionField;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableUtil;
import org.apache.iceberg.UpdatePartitionSpec;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.exceptions.ValidationException;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.transforms.Transform;
import org.apache.iceberg.transforms.Transforms;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.TypeUtil;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.types.Types.NestedField;

/** One table, and the changes that its seed draws for it. All are made through Iceberg's own API. */
final class History {
  final Table table;
  final Columns columns;
  /** What the table has been given, so that a run can show what it covered. */
  final Set<String> features = new TreeSet<>();

  private final Random random;
  private final Writes writes;
  private final Set<Integer> keyFields = new HashSet<>();
  private int names;

  History(Catalog catalog, TableIdentifier name, String folder, long seed) throws IOException {
    random = new Random(new SplittableRandom(seed).nextLong()); // Random's first draws are alike for near seeds
    columns = new Columns(random);
    int version = Values.pick(random, List.of(1, 2, 2, 2, 3, 3));
    Schema schema = columns.schema(version);
    Map<String, String> properties = properties(version, schema);
    if (seed % 2 == 0) { // files of a few rows then count as large, so that rewrites keep pages and move columns
      properties.put("write.parquet.row-group-size-bytes", "600");
      properties.put("write.parquet.page-row-limit", "2");
    }
    table = catalog.createTable(name, schema, PartitionSpec.unpartitioned(), folder + "/table", properties);
    writes = new Writes(table, columns, random, random.nextInt(6) == 0 ? folder + "/elsewhere" : null, features);
    for (int n = Values.pick(random, List.of(0, 1, 1, 1, 2, 2, 3)); n > 0; n--) {
      addPartitionField();
    }
    writes.append();
    writes.append();
    advance(1 + random.nextInt(4));
  }

  private Map<String, String> properties(int version, Schema schema) {
    Map<String, String> properties = new HashMap<>(Map.of("format-version", "" + version, "commit.retry.num-retries", "0"));
    sometimes(properties, "write.metadata.metrics.default", "none", "counts", "truncate(1)", "full");
    sometimes(properties, "write.parquet.compression-codec", "snappy", "gzip", "uncompressed");
    sometimes(properties, "commit.manifest.min-count-to-merge", "2");
    sometimes(properties, "write.object-storage.enabled", "true");
    for (NestedField field : Columns.leaves(schema.asStruct())) {
      sometimes(properties, "write.parquet.bloom-filter-enabled.column." + schema.findColumnName(field.fieldId()), "true");
    }
    properties.put("write.parquet.bloom-filter-max-bytes", "1024");
    return properties;
  }

  private void sometimes(Map<String, String> properties, String key, String... values) {
    if (random.nextInt(5) == 0) {
      properties.put(key, Values.pick(random, List.of(values)));
    }
  }

  /** Makes some more changes. One that Iceberg refuses, such as dropping a partition's column, is left out. */
  void advance(int steps) throws IOException {
    table.refresh();
    for (int step = 0; step < steps; step++) {
      try {
        change();
      } catch (IllegalArgumentException | ValidationException e) {
        features.add("a change that Java refused");
      }
    }
    features.add("format version " + version());
    for (NestedField field : TypeUtil.indexById(table.schema().asStruct()).values()) {
      features.add("type " + (field.type().isNestedType() ? field.type().typeId().name().toLowerCase() : bare(field.type())));
    }
  }

  private static String bare(Object typeOrTransform) {
    return typeOrTransform.toString().replaceAll("[(\\[].*", "");
  }

  private int version() {
    return TableUtil.formatVersion(table);
  }

  private void change() throws IOException {
    int draw = random.nextInt(100);
    if (draw < 25 && version() >= 2) {
      writes.deletePositions();
    } else if (draw < 38 && version() >= 2) {
      keyFields.addAll(writes.deleteKeys());
    } else if (draw < 48) {
      writes.append();
    } else if (draw < 68) {
      changeSchema();
      writes.append();
    } else if (draw < 84) {
      changeSpec();
      writes.append();
    } else if (draw < 90 && version() < 3) {
      table.updateProperties().set("format-version", "" + (version() + 1)).commit();
      features.add("format upgrade");
    } else if (draw < 93) {
      table.manageSnapshots().createTag("tag" + ++names, table.currentSnapshot().snapshotId()).commit();
      features.add("tag");
    } else if (draw < 96) {
      table.rewriteManifests().clusterBy(file -> 0).commit();
      features.add("rewritten manifests");
    } else {
      table.replaceSortOrder().desc(path(leaf())).commit();
      features.add("sort order");
    }
  }

  private NestedField leaf() {
    List<NestedField> leaves = Columns.leaves(table.schema().asStruct());
    return leaves.isEmpty() ? table.schema().findField(Columns.ID) : Values.pick(random, leaves);
  }

  private String path(NestedField field) {
    return table.schema().findColumnName(field.fieldId());
  }

  private void changeSchema() {
    NestedField field = leaf();
    Type.PrimitiveType wider = wider(field.type());
    int draw = random.nextInt(5);
    if (draw == 0 || field.name().equals(Columns.ID)) {
      addColumn();
    } else if (wider != null && draw < 4) {
      table.updateSchema().updateColumn(path(field), wider).commit();
      features.add("widened column");
    } else if (draw == 1 && mayDrop(field)) {
      table.updateSchema().deleteColumn(path(field)).commit();
      features.add("dropped column");
    } else if (draw == 2) {
      table.updateSchema().moveFirst(path(field)).commit();
      features.add("moved column");
    } else if (draw == 3) {
      addColumn();
    } else {
      table.updateSchema().renameColumn(path(field), columns.name()).commit();
      features.add("renamed column");
    }
  }

  /** Java itself cannot read a table that has lost the column of an equality delete or of an old spec. */
  private boolean mayDrop(NestedField field) {
    boolean partitions = table.specs().values().stream().anyMatch(s -> !s.getFieldsBySourceId(field.fieldId()).isEmpty());
    return !partitions && !keyFields.contains(field.fieldId()) && table.schema().columns().contains(field);
  }

  private void addColumn() {
    String name = columns.name();
    Type type = columns.type(version(), 0);
    Object initial = version() >= 3 && type.isPrimitiveType() && !Values.edges(type).isEmpty()
        ? Values.pick(random, Values.edges(type)) : null;
    // JSON has no form for NaN and the infinities.
    if (initial == null || initial instanceof Number number && !Double.isFinite(number.doubleValue())) {
      table.updateSchema().addColumn(null, name, type).commit();
      features.add("added column");
      return;
    }
    table.updateSchema().addColumn(null, name, type, null, Filter.literal(type, initial)).commit();
    columns.include(table.schema().findField(name), initial);
    features.add("added column with a default");
  }

  private static Type.PrimitiveType wider(Type type) {
    if (type instanceof Types.DecimalType decimal && decimal.precision() < 38) {
      return Types.DecimalType.of(Math.min(38, decimal.precision() + 9), decimal.scale());
    }
    return switch (type.typeId()) {
      case INTEGER -> Types.LongType.get();
      case FLOAT -> Types.DoubleType.get();
      default -> null;
    };
  }

  private void changeSpec() {
    List<PartitionField> fields = new ArrayList<>(table.spec().fields());
    fields.removeIf(field -> field.transform().isVoid());
    features.add("changed spec");
    if (fields.isEmpty() || fields.size() < 3 && random.nextBoolean()) {
      addPartitionField();
      return;
    }
    UpdatePartitionSpec update = table.updateSpec();
    for (PartitionField field : random.nextBoolean() ? fields : List.of(Values.pick(random, fields))) {
      update.removeField(field.name()); // in version 1, this leaves a void field
    }
    update.commit();
  }

  private void addPartitionField() {
    NestedField field = leaf();
    List<Transform<?, ?>> transforms = new ArrayList<>(List.of(Transforms.identity(), Transforms.identity(),
        Transforms.bucket(1 + random.nextInt(4)), Transforms.truncate(Values.pick(random, List.of(1, 2, 10, 16))),
        Transforms.year(), Transforms.month(), Transforms.day(), Transforms.hour()));
    transforms.removeIf(transform -> !transform.canTransform(field.type()));
    Transform<?, ?> transform = random.nextInt(12) == 0 ? Transforms.alwaysNull() : Values.pick(random, transforms);
    if (!table.spec().getFieldsBySourceId(field.fieldId()).isEmpty()) {
      return;
    }
    String name = transform.isIdentity() ? path(field) : "part" + ++names;
    table.updateSpec().addField(name, Expressions.transform(path(field), transform)).commit();
    features.add("transform " + bare(transform));
  }
}
