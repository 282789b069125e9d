// server.js ADDRESS PORT FILE: answers every HTTP request with the file.
const [address, port, file] = process.argv.slice(2);
const page = require("fs").readFileSync(file);

require("http").createServer((request, response) => response.end(page)).listen(Number(port), address);
