import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/** Runs each line of its input as an mqadmin command, all in one JVM, and marks the end of each one's output. */
public class Admin {
    public static void main(String[] args) throws Exception {
        System.setErr(System.out);
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = in.readLine()) != null; ) {
            MQAdminStartup.main(line.split(" "));
            System.out.println("\n--end--");
        }
        System.exit(0);
    }
}
