import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.TUGIBasedProcessor;
import org.apache.hadoop.hive.metastore.api.FieldSchema;
import org.apache.hadoop.hive.metastore.api.GetTablesRequest;
import org.apache.hadoop.hive.metastore.api.MetaException;
import org.apache.hadoop.hive.metastore.api.SerDeInfo;
import org.apache.hadoop.hive.metastore.api.StorageDescriptor;
import org.apache.hadoop.hive.metastore.api.Table;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;
import org.apache.hadoop.hive.metastore.security.TUGIContainingTransport;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** Runs a Hive 3 metastore on loopback. The arguments are its port, its warehouse and its database's JDBC URL. */
public class Hive3Server {
  public static void main(String[] args) throws Exception {
    Configuration conf = MetastoreConf.newMetastoreConf();
    conf.set("metastore.warehouse.dir", args[1]);
    conf.set("javax.jdo.option.ConnectionURL", args[2]);
    conf.set("metastore.expression.proxy", "org.apache.hadoop.hive.metastore.DefaultPartitionExpressionProxy");
    conf.set("metastore.task.threads.always", "org.apache.hadoop.hive.metastore.events.EventCleanerTask");
    conf.set("metastore.schema.verification", "false");
    conf.set("datanucleus.schema.autoCreateAll", "true");
    conf.set("metastore.disallow.incompatible.col.type.changes", "false");
    TxnDbUtil.prepDb(conf);
    IHMSHandler handler = RetryingHMSHandler.getProxy(conf, new HiveMetaStore.HMSHandler("test", conf, false), false);
    addInsertOnlyTable(handler);
    var socket = new TServerSocket(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])));
    var server = new TThreadPoolServer.Args(socket);
    server.transportFactory(new TUGIContainingTransport.Factory()).processor(new TUGIBasedProcessor<>(handler));
    new TThreadPoolServer(server).serve();
  }

  /** Adds default.insert_only, and makes sure that a client which claims no capabilities is refused it. */
  private static void addInsertOnlyTable(IHMSHandler handler) throws Exception {
    var storage = new StorageDescriptor();
    storage.setCols(new ArrayList<>(List.of(new FieldSchema("id", "int", ""))));
    storage.setSerdeInfo(new SerDeInfo("text", "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe", new HashMap<>()));
    var table = new Table();
    table.setDbName("default");
    table.setTableName("insert_only");
    table.setTableType("MANAGED_TABLE");
    table.setSd(storage);
    table.setPartitionKeys(new ArrayList<>());
    table.setParameters(new HashMap<>(Map.of("transactional", "true", "transactional_properties", "insert_only")));
    handler.create_table(table);

    var request = new GetTablesRequest("default");
    request.setTblNames(List.of("insert_only"));
    try {
      handler.get_table_objects_by_name_req(request);
    } catch (MetaException refusal) {
      System.out.println("Without capabilities: " + refusal.getMessage());
      return;
    }
    throw new IllegalStateException("the metastore does not check capabilities");
  }
}
