import java.util.stream.Collectors;
import javax.security.auth.login.LoginContext;
import org.apache.activemq.jaas.GroupPrincipal;
import org.apache.activemq.jaas.JassCredentialCallbackHandler;

/** Logs in through JAAS as ActiveMQ does, with a name and a password, and prints the user's groups. */
public class Groups {
    public static void main(String[] args) throws Exception {
        var login = new LoginContext("activemq-domain", new JassCredentialCallbackHandler(args[0], args[1]));
        login.login();
        var groups = login.getSubject().getPrincipals(GroupPrincipal.class);
        System.out.println(groups.stream().map(GroupPrincipal::getName).sorted().collect(Collectors.joining(",")));
    }
}
