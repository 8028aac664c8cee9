import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Takes a JWT until it ends, or MSK's presigned URL for the test's key. It checks no signature. */
public class TokenCheck implements AuthenticateCallbackHandler {
  private static final Pattern EXPIRY = Pattern.compile("\"exp\": (\\d+)");
  private static final Pattern PRESIGNED =
      Pattern.compile("Action=kafka-cluster%3AConnect.*Credential=testing%2F\\d+%2Feu-west-1%2F");

  record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
      implements OAuthBearerToken {}

  public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
    for (Callback callback : callbacks) {
      if (!(callback instanceof OAuthBearerValidatorCallback asked)) {
        throw new UnsupportedCallbackException(callback);
      }
      String[] parts = asked.tokenValue().split("\\.");
      String text = new String(Base64.getUrlDecoder().decode(parts[parts.length > 1 ? 1 : 0]));
      Matcher expiry = EXPIRY.matcher(text);
      long now = System.currentTimeMillis();
      long end = expiry.find() ? Long.parseLong(expiry.group(1)) * 1000 : 0;
      end = PRESIGNED.matcher(text).find() ? now + 900_000 : end;
      if (end > now) {
        asked.token(new Token(asked.tokenValue(), Set.of(), end, "relay", null));
      } else {
        asked.error("invalid_token", null, null);
      }
    }
  }

  public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> jaas) {}

  public void close() {}
}
