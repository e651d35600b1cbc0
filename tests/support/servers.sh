# shellcheck shell=bash disable=SC2154,SC2034
# Servers for a remote cache, on loopback and in the working folder. Each ends with the shell that started it.

export AWS_EC2_METADATA_DISABLED=true AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null no_proxy=127.0.0.1,localhost
unset AWS_PROFILE AWS_SESSION_TOKEN AWS_ROLE_ARN AWS_WEB_IDENTITY_TOKEN_FILE AWS_CONTAINER_CREDENTIALS_{FULL,RELATIVE}_URI AWS_ENDPOINT_URL_S3

# serve NAME COMMAND..: leaves its output in NAME.log, and its ID in $server.
serve() {
  "${@:2}" >"$1.log" 2>&1 &
  server=$!
  servers+=("$server")
  trap 'kill "${servers[@]}" 2>/dev/null || true; wait' EXIT
}

free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }

# serve_with_a_port NAME SCRIPT ARGUMENT..: for the scripts of this folder, which print their port. It is left in $port.
serve_with_a_port() {
  serve "$1" python3 "$support/$2" "${@:3}"
  eventually test -s "$1.log"
  port=$(head -n 1 "$1.log")
}

# It has one bucket, named `bucket`.
start_minio() {
  need_conda minio minio-server
  minio_port=${minio_port:-$(free_port)}
  export AWS_ACCESS_KEY_ID=tester AWS_SECRET_ACCESS_KEY=the-secret-key AWS_ENDPOINT_URL=http://127.0.0.1:$minio_port
  mkdir -p minio/bucket
  serve minio env HOME="$PWD" MINIO_ROOT_USER=tester MINIO_ROOT_PASSWORD=the-secret-key MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CI_CD=on \
    "$cache/minio/bin/minio" server --quiet --address "127.0.0.1:$minio_port" minio
  eventually curl -sf -o /dev/null "$AWS_ENDPOINT_URL/minio/health/cluster"
}

# slow_link SECONDS [BYTES]: puts one in front of MinIO.
slow_link() {
  serve_with_a_port "link$RANDOM" slow_link.py "$minio_port" "$@"
  export AWS_ENDPOINT_URL=http://127.0.0.1:$port
}

# $web/dav takes WebDAV with a password, and $web/plain serves the same files to anybody, and only to read.
start_nginx() {
  need_nginx
  web=https://localhost:$(free_port)
  mkdir -p nginx/files
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost \
    -addext basicConstraints=CA:FALSE -keyout nginx/key -out nginx/certificate 2>/dev/null
  export SSL_CERT_FILE=$PWD/nginx/certificate
  echo 'tester:{PLAIN}the-password' >nginx/users
  cat >nginx/config <<CONFIG
load_module $cache/nginx/usr/lib/nginx/modules/ngx_http_dav_ext_module.so;
daemon off; master_process off; pid pid; events {}
http {
  access_log off; client_max_body_size 0;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {
    listen 127.0.0.1:${web##*:} ssl; ssl_certificate certificate; ssl_certificate_key key;
    ${nginx_settings:-}
    location /plain/ { alias files/; }
    location /dav/ {
      alias files/; dav_methods PUT DELETE MKCOL; dav_ext_methods PROPFIND OPTIONS;
      auth_basic cache; auth_basic_user_file users;
    }
  }
}
CONFIG
  serve nginx "$cache/nginx/usr/sbin/nginx" -e stderr -p "$PWD/nginx" -c config
  eventually curl -sk -o /dev/null "$web"
}

start_github() {
  serve_with_a_port github github_cache.py
  github=(ACTIONS_RESULTS_URL="http://127.0.0.1:$port/" ACTIONS_RUNTIME_TOKEN=the-jobs-token ACTIONS_CACHE_SERVICE_V2=true)
}
