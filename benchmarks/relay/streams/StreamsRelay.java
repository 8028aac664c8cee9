import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Properties;
import java.util.Set;
import org.apache.avro.AvroRuntimeException;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.StreamPartitioner;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;

/** Arguments: ifs|cel, bootstrap, registry, group, ingress, published, dead-letter topic. */
public final class StreamsRelay {
  /** The loader's own choice of partition, so records stay together as they do in the others. */
  @SuppressWarnings("removal") // the one abstract method is the deprecated one
  private static final StreamPartitioner<byte[], byte[]> SAME_PARTITION =
      (topic, key, value, partitions) ->
          Optional.of(Set.of(Character.digit(key[key.length - 1], 16) % partitions));

  public static void main(String[] arguments) {
    var withCel = arguments[0].equals("cel");
    var registry = arguments[2];
    var topology =
        new Topology()
            .addSource("ingress", arguments[4])
            .addProcessor(
                "judge",
                () -> new Judge(registry, withCel ? new CelRules() : new IfRules()),
                "ingress")
            .addSink("published", arguments[5], SAME_PARTITION, "judge")
            .addSink("dead", arguments[6], SAME_PARTITION, "judge");

    var settings = new Properties();
    settings.put("bootstrap.servers", arguments[1]);
    settings.put("application.id", arguments[3]);
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("commit.interval.ms", Long.getLong("commit.interval.ms"));
    settings.put("default.key.serde", Serdes.ByteArraySerde.class);
    settings.put("default.value.serde", Serdes.ByteArraySerde.class);
    settings.put("state.dir", "state");
    settings.put("producer.compression.type", "lz4");
    settings.put("producer.batch.size", 256 * 1024);

    var streams = new KafkaStreams(topology, settings);
    streams.setStateListener(
        (state, previous) -> {
          if (state == KafkaStreams.State.ERROR) Runtime.getRuntime().halt(1);
        });
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }

  /** Forwards the original bytes, and reuses its decoder and record from one order to the next. */
  static final class Judge extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
    private static final int PREFIX_BYTES = 5;

    private final String registry;
    private final Rules rules;
    private final Map<Integer, GenericDatumReader<GenericRecord>> readers = new HashMap<>();
    private final List<String> broken = new ArrayList<>();
    private BinaryDecoder decoder;
    private GenericRecord order;

    Judge(String registry, Rules rules) {
      this.registry = registry;
      this.rules = rules;
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
      broken.clear();
      judge(record.value());
      if (broken.isEmpty()) {
        context().forward(record, "published");
      } else {
        var ids = String.join(",", broken).getBytes(StandardCharsets.UTF_8);
        record.headers().add("enforcer.rules", ids);
        context().forward(record, "dead");
      }
    }

    private void judge(byte[] value) {
      if (value == null || value.length < PREFIX_BYTES || value[0] != 0) {
        broken.add("wire.framing");
        return;
      }
      var reader = readers.computeIfAbsent(ByteBuffer.wrap(value).getInt(1), this::fetchReader);
      var length = value.length - PREFIX_BYTES;
      decoder = DecoderFactory.get().binaryDecoder(value, PREFIX_BYTES, length, decoder);
      try {
        order = reader.read(order, decoder);
      } catch (IOException | AvroRuntimeException error) {
        broken.add("avro.malformed");
        return;
      }
      rules.check(order, broken);
    }

    private GenericDatumReader<GenericRecord> fetchReader(int id) {
      try (var body = URI.create(registry + "/schemas/ids/" + id).toURL().openStream()) {
        var text = new ObjectMapper().readTree(body).get("schema").asText();
        var schema = new Schema.Parser().parse(text);
        var model = new GenericData();
        model.setFastReaderEnabled(true);
        return new GenericDatumReader<>(schema, schema, model);
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    }
  }
}
