import java.util.List;
import java.util.Map;
import org.apache.kafka.common.errors.InvalidConfigurationException;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses what a managed cluster refuses. The start of a topic's name says which cluster. */
public class ManagedPolicy implements CreateTopicPolicy {
  public void validate(RequestMetadata request) {
    Map<String, String> config = request.configs();
    boolean cloud = request.topic().startsWith("cloud");
    boolean serverless = request.topic().startsWith("serverless");
    if (cloud && number(config, "segment.bytes", Long.MAX_VALUE) < 52_428_800) {
      throw new PolicyViolationException("segment.bytes is too small");
    }
    for (String name : List.of("segment.bytes", "segment.ms", "delete.retention.ms")) {
      if (serverless && config.containsKey(name)) {
        throw new InvalidConfigurationException("Invalid config");
      }
    }
    if ((cloud || serverless) && number(config, "max.message.bytes", 0) > 8_388_608) {
      throw new PolicyViolationException("too large");
    }
    if (request.topic().startsWith("uncompacted") && config.getOrDefault("cleanup.policy", "").contains("compact")) {
      throw new PolicyViolationException("compaction is not on offer");
    }
  }

  private static long number(Map<String, String> config, String name, long absent) {
    return config.containsKey(name) ? Long.parseLong(config.get(name)) : absent;
  }

  public void configure(Map<String, ?> settings) {}

  public void close() {}
}
