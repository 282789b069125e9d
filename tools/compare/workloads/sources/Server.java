import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;

/** Server.java ADDRESS PORT FILE: answers every HTTP request with the file. */
public class Server {
    public static void main(String[] arguments) throws IOException {
        // The headers and the body are written apart, and the body would wait for a delayed acknowledgement.
        System.setProperty("sun.net.httpserver.nodelay", "true");
        byte[] page = Files.readAllBytes(Path.of(arguments[2]));
        HttpServer server = HttpServer.create(new InetSocketAddress(arguments[0], Integer.parseInt(arguments[1])), 0);
        server.createContext("/", exchange -> {
            exchange.sendResponseHeaders(200, page.length);
            exchange.getResponseBody().write(page);
            exchange.close();
        });
        server.start();
    }
}
