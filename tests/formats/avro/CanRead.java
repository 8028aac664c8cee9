import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

/** For each line of "reader TAB writer", prints Java Avro's verdict, or INVALID. */
public class CanRead {
  public static void main(String[] arguments) throws Exception {
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    StringBuilder output = new StringBuilder();
    for (String line; (line = input.readLine()) != null; ) {
      output.append(verdict(line.split("\t"))).append('\n');
    }
    System.out.print(output);
  }

  private static Object verdict(String[] pair) {
    Schema reader, writer;
    try {
      reader = new Schema.Parser().parse(pair[0]);
      writer = new Schema.Parser().parse(pair[1]);
    } catch (RuntimeException refusal) {
      return "INVALID";
    }
    return SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getType();
  }
}
