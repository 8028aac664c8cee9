import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.json.JsonConverter;

/** Reads each line as a sink with default settings does, and prints what it got or the error. */
public class Convert {
    public static void main(String[] arguments) throws Exception {
        JsonConverter reader = new JsonConverter(), printer = new JsonConverter();
        reader.configure(Map.of(), false);
        printer.configure(Map.of("schemas.enable", "false", "decimal.format", "NUMERIC"), false);
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = lines.readLine()) != null; ) {
            try {
                SchemaAndValue read = reader.toConnectData("t", line.getBytes(StandardCharsets.UTF_8));
                byte[] printed = printer.fromConnectData("t", read.schema(), read.value());
                System.out.println(new String(printed, StandardCharsets.UTF_8));
            } catch (RuntimeException error) {
                System.out.println("\"" + error.getClass().getSimpleName() + "\"");
            }
        }
    }
}
