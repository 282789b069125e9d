"""A small Flask application: a product's page, made from three indexed queries, two Redis commands and a template.

gunicorn loads it as `shop:create_app(DSN, REDIS_URL, CONNECTIONS)`, once in each worker, so each has its own pools.
"""
from typing import Any

import flask
import psycopg2.pool  # type: ignore
import redis  # type: ignore

PAGE = """<!doctype html>
<html><head><title>{{ name }}</title></head><body>
<h1>{{ name }}</h1>
<p>{{ "%.2f" | format(cents / 100) }} from {{ seller }}, {{ stock }} in stock</p>
<ul>{% for stars, body in reviews %}
<li>{{ stars }} of 5: {{ body }}</li>{% endfor %}
</ul></body></html>
"""


def create_app(dsn: str, redis_url: str, connections: int) -> flask.Flask:
    app = flask.Flask(__name__)
    pool = psycopg2.pool.ThreadedConnectionPool(connections, connections, dsn)
    cache = redis.Redis.from_url(redis_url)
    template = app.jinja_env.from_string(PAGE)

    def load_product(cursor: Any, number: int) -> dict[str, Any]:
        cursor.execute("SELECT name, cents, seller FROM products WHERE id = %s", [number])
        name, cents, seller_id = cursor.fetchone() or flask.abort(404)
        cursor.execute("SELECT name FROM sellers WHERE id = %s", [seller_id])
        seller, = cursor.fetchone()
        cursor.execute("SELECT stars, body FROM reviews WHERE product = %s ORDER BY id DESC LIMIT 5", [number])
        return {"name": name, "cents": cents, "seller": seller, "reviews": cursor.fetchall()}

    @app.route("/products/<int:number>")
    def product(number: int) -> str:
        connection = pool.getconn()
        try:
            connection.autocommit = True
            with connection.cursor() as cursor:
                fields = load_product(cursor, number)
        finally:
            pool.putconn(connection)
        cache.incr(f"views:{number}")
        return flask.render_template(template, stock=int(cache.get(f"stock:{number}")), **fields)

    return app
