import java.util.stream.Stream;
import org.apache.flink.client.deployment.executors.*;
import org.apache.flink.configuration.*;
import org.apache.flink.core.execution.*;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.rpc.RpcSystem;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Reference;

/** Runs each job on a cluster of its own, as Flink does, but loads their RPC classes once: that is most of a short job's time. */
class LocalClusters extends StreamExecutionEnvironment {
  static void install() {
    RpcSystem rpc = RpcSystem.load();
    Runtime.getRuntime().addShutdownHook(new Thread(rpc::close)); // It has unpacked a jar.
    PipelineExecutorServiceLoader executors = new PipelineExecutorServiceLoader() {
      public Stream<String> getExecutorNames() {
        return Stream.of(LocalExecutor.NAME);
      }

      public PipelineExecutorFactory getExecutorFactory(Configuration unused) {
        return new LocalExecutorFactory() {
          public PipelineExecutor getExecutor(Configuration conf) {
            return LocalExecutor.createWithFactory(conf, cluster -> new MiniCluster(cluster, () -> Reference.borrowed(rpc)));
          }
        };
      }
    };
    initializeContextEnvironment(conf -> new StreamExecutionEnvironment(executors,
        new Configuration(conf).set(DeploymentOptions.TARGET, LocalExecutor.NAME).set(DeploymentOptions.ATTACHED, true), null));
  }
}
