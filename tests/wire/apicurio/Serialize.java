import io.apicurio.registry.serde.avro.AvroKafkaSerializer;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeaders;

/** Arguments: the registry, a topic, then one NAME=VALUE,... for each serializer to try. */
public class Serialize {
  public static void main(String[] arguments) {
    String topic = arguments[1];
    Schema inner = record("Inner", topic, "{\"name\": \"n\", \"type\": \"long\"}");
    Schema outer = record("Outer", topic, "{\"name\": \"inner\", \"type\": " + inner + "}");
    for (int i = 2; i < arguments.length; i++) {
      Map<String, Object> settings = new HashMap<>();
      settings.put("apicurio.registry.url", arguments[0]);
      settings.put("apicurio.registry.auto-register", "true");
      for (String pair : arguments[i].split(",")) {
        settings.put("apicurio.registry." + pair.split("=")[0], pair.split("=")[1]);
      }
      AvroKafkaSerializer<GenericData.Record> serializer = new AvroKafkaSerializer<>();
      serializer.configure(settings, false);
      for (long n : new long[] {0, -1}) {
        GenericData.Record part = new GenericData.Record(inner);
        part.put("n", n);
        GenericData.Record whole = new GenericData.Record(outer);
        whole.put("inner", part);
        RecordHeaders headers = new RecordHeaders();
        System.out.print(HexFormat.of().formatHex(serializer.serialize(topic, headers, whole)));
        for (Header header : headers) {
          System.out.print(" " + header.key() + "=" + HexFormat.of().formatHex(header.value()));
        }
        System.out.println();
      }
    }
    System.exit(0);
  }

  private static Schema record(String name, String namespace, String field) {
    String form = "{\"type\": \"record\", \"name\": \"%s.%s\", \"fields\": [%s]}";
    return new Schema.Parser().parse(form.formatted(namespace, name, field));
  }
}
