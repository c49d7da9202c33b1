import java.util.stream.Stream;
import org.apache.flink.client.deployment.executors.*;
import org.apache.flink.configuration.*;
import org.apache.flink.core.execution.*;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.rpc.RpcSystem;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Reference;

/**
 * Runs each job on a new local cluster, as Flink does by default, but lets all clusters share one RPC system. Loading
 * the RPC classes would otherwise take most of a short job's time.
 */
class LocalClusters extends StreamExecutionEnvironment {
  static void install() {
    RpcSystem rpc = RpcSystem.load();
    Runtime.getRuntime().addShutdownHook(new Thread(rpc::close)); // Closing deletes a temporary jar.
    PipelineExecutorServiceLoader executors = new PipelineExecutorServiceLoader() {
      public Stream<String> getExecutorNames() {
        return Stream.of(LocalExecutor.NAME);
      }

      public PipelineExecutorFactory getExecutorFactory(Configuration unused) {
        return new LocalExecutorFactory() {
          public PipelineExecutor getExecutor(Configuration conf) {
            return LocalExecutor.createWithFactory(conf,
                cluster -> new MiniCluster(cluster, () -> Reference.borrowed(rpc)));
          }
        };
      }
    };
    initializeContextEnvironment(conf -> new StreamExecutionEnvironment(executors,
        new Configuration(conf).set(DeploymentOptions.TARGET, LocalExecutor.NAME).set(DeploymentOptions.ATTACHED, true),
        null));
  }
}
