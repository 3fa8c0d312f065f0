import java.io.*;
import org.apache.activemq.openwire.OpenWireFormat;

/** Decodes streams of frames with ActiveMQ's marshallers, and encodes what they held again. */
public class Echo {
    public static void main(String[] args) throws IOException {
        DataInputStream in = new DataInputStream(new BufferedInputStream(System.in));
        DataOutputStream out = new DataOutputStream(new BufferedOutputStream(System.out));
        for (int version; (version = in.read()) > 0; ) {
            OpenWireFormat format = new OpenWireFormat(version);
            format.setTightEncodingEnabled(in.readBoolean());
            format.setCacheEnabled(in.readBoolean());
            format.setStackTraceEnabled(in.readBoolean());
            format.setSizePrefixDisabled(in.readBoolean());
            ByteArrayOutputStream echo = new ByteArrayOutputStream();
            for (int frames = in.readInt(); frames > 0; frames--) {
                format.marshal(format.unmarshal(in), new DataOutputStream(echo));
            }
            out.writeInt(echo.size());
            echo.writeTo(out);
        }
        out.flush();
    }
}
