import com.google.protobuf.DescriptorProtos.FileDescriptorProto;
import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Descriptors.FileDescriptor;
import com.google.protobuf.DynamicMessage;
import com.google.protobuf.Message;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.Deserializer;
import org.apache.kafka.common.serialization.Serializer;

/**
 * Runs any maker's Protobuf or JSON serializer, or its deserializer. Each line of input is one
 * request in JSON, and gets one line in answer. Bytes are in base64.
 */
public class SerializeEach {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final String GLUE_JSON =
      "com.amazonaws.services.schemaregistry.serializers.json.JsonDataWithSchema";
  private static final Map<String, Object> CONFIGURED = new HashMap<>();

  public static void main(String[] arguments) throws Exception {
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      JsonNode request = JSON.readTree(line);
      try {
        System.out.println(request.has("data") ? read(request) : write(request));
      } catch (Exception failure) {
        failure.printStackTrace();
        System.out.println(JSON.createObjectNode().put("error", failure.toString()));
      }
    }
    System.exit(0);
  }

  @SuppressWarnings("unchecked")
  private static ObjectNode write(JsonNode request) throws Exception {
    Serializer<Object> serializer = (Serializer<Object>) configured(request);
    RecordHeaders headers = new RecordHeaders();
    byte[] data = serializer.serialize(request.get("topic").asText(), headers, value(request));
    ObjectNode answer = JSON.createObjectNode().put("data", data);
    ArrayNode pairs = answer.putArray("headers");
    for (Header header : headers) {
      pairs.addArray().add(header.key()).add(header.value());
    }
    return answer;
  }

  private static ObjectNode read(JsonNode request) throws Exception {
    RecordHeaders headers = new RecordHeaders();
    for (JsonNode pair : request.get("headers")) {
      headers.add(pair.get(0).asText(), pair.get(1).binaryValue());
    }
    Deserializer<?> deserializer = (Deserializer<?>) configured(request);
    Object value = deserializer.deserialize("topic", headers, request.get("data").binaryValue());
    ObjectNode answer = JSON.createObjectNode();
    if (value instanceof Message message) {
      String type = message.getDescriptorForType().getFullName();
      return answer.put("type", type).put("message", message.toByteArray());
    }
    if (value.getClass().getName().equals(GLUE_JSON)) {
      value = JSON.readTree((String) value.getClass().getMethod("getPayload").invoke(value));
    }
    return answer.set("json", JSON.valueToTree(value));
  }

  @SuppressWarnings("unchecked")
  private static Object configured(JsonNode request) throws Exception {
    String identity = "" + request.get("class") + request.get("settings") + request.get("key");
    if (!CONFIGURED.containsKey(identity)) {
      Object made = Class.forName(request.get("class").asText()).getConstructor().newInstance();
      Map<String, ?> settings = JSON.convertValue(request.get("settings"), Map.class);
      if (made instanceof Serializer<?> serializer) {
        serializer.configure(settings, request.get("key").asBoolean());
      } else {
        ((Deserializer<?>) made).configure(settings, request.get("key").asBoolean());
      }
      CONFIGURED.put(identity, made);
    }
    return CONFIGURED.get(identity);
  }

  private static Object value(JsonNode request) throws Exception {
    if (request.has("message")) {
      return DynamicMessage.parseFrom(type(request), request.get("message").binaryValue());
    }
    if (!request.has("schema")) {
      return request.get("json");
    }
    Object builder =
        Class.forName(GLUE_JSON)
            .getMethod("builder", String.class, String.class)
            .invoke(null, request.get("schema").asText(), request.get("json").toString());
    return builder.getClass().getMethod("build").invoke(builder);
  }

  /** The message of that name in the last of the files, each of which follows its imports. */
  private static Descriptor type(JsonNode request) throws Exception {
    List<FileDescriptor> files = new ArrayList<>();
    for (JsonNode file : request.get("files")) {
      FileDescriptorProto declared = FileDescriptorProto.parseFrom(file.binaryValue());
      files.add(FileDescriptor.buildFrom(declared, files.toArray(new FileDescriptor[0])));
    }
    return files.get(files.size() - 1).findMessageTypeByName(request.get("type").asText());
  }
}
