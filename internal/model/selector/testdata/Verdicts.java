import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import javax.jms.InvalidSelectorException;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.filter.BooleanExpression;
import org.apache.activemq.filter.MessageEvaluationContext;
import org.apache.activemq.filter.NonCachedMessageEvaluationContext;
import org.apache.activemq.selector.SelectorParser;
import org.apache.activemq.util.MarshallingSupport;

/**
 * Asks ActiveMQ about selectors. Each line of input is M and a message's encoded properties, or S and a selector, in
 * hex. Each selector gets a line of output: "refused", or a letter for every message so far: T if it matches, F if
 * not, and X if evaluation throws.
 */
public class Verdicts {
    public static void main(String[] args) throws Exception {
        List<MessageEvaluationContext> messages = new ArrayList<>();
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.US_ASCII));
        for (String line; (line = in.readLine()) != null; ) {
            byte[] data = HexFormat.of().parseHex(line.substring(1));
            if (line.startsWith("M")) {
                ActiveMQMessage message = new ActiveMQMessage();
                // Left to decode them lazily, the message would garble characters beyond U+FFFF.
                var properties =
                    MarshallingSupport.unmarshalPrimitiveMap(new DataInputStream(new ByteArrayInputStream(data)), true);
                for (var entry : properties.entrySet()) message.setProperty(entry.getKey(), entry.getValue());
                MessageEvaluationContext context = new NonCachedMessageEvaluationContext();
                context.setMessageReference(message);
                messages.add(context);
            } else {
                System.out.println(verdicts(new String(data, StandardCharsets.UTF_8), messages));
            }
        }
    }

    private static String verdicts(String text, List<MessageEvaluationContext> messages) throws Exception {
        // The cache files a converting selector under its text without the prefix, so it would change later verdicts.
        SelectorParser.clearCache();
        BooleanExpression selector;
        try {
            selector = SelectorParser.parse(text);
        } catch (InvalidSelectorException e) {
            return "refused";
        }
        StringBuilder letters = new StringBuilder();
        for (MessageEvaluationContext message : messages) {
            try {
                letters.append(selector.matches(message) ? 'T' : 'F');
            } catch (RuntimeException e) {
                letters.append('X');
            }
        }
        return letters.toString();
    }
}
