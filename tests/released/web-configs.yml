# Web configurations that `record` offers to a release. It keeps those that the release starts with.
# tests/harness/released/web_configs.py makes the files that they name. `about` is the key that
# docs/upgrading.md would list a change under, and `authority` signs the client's certificate.

nothing:
  about: --web.config.file
  text: "{}"

documented:
  about: tls_server_config
  text: |
    tls_server_config:
      cert_file: server.crt
      key_file: server.key
      client_auth_type: RequireAndVerifyClientCert
      client_ca_file: ca.crt
    basic_auth_users:
      scraper: $2y$04$g6e2YyEcdYO6iwOlEEJ/3.kG.rBQ3U.5yTnAaOM6QR6zGgp9Qxf9q

password-only:
  about: basic_auth_users
  text: |
    basic_auth_users:
      scraper: $2y$04$g6e2YyEcdYO6iwOlEEJ/3.kG.rBQ3U.5yTnAaOM6QR6zGgp9Qxf9q

inline-pem:
  about: tls_server_config
  text: |
    tls_server_config:
      cert: $cert
      key: $key
      client_ca: $ca
      client_auth_type: VerifyClientCertIfGiven
      min_version: TLS13

tls-12:
  about: cipher_suites
  text: |
    tls_server_config:
      cert_file: rsa-server.crt
      key_file: rsa-server.key
      client_auth_type: NoClientCert
      min_version: TLS10
      max_version: TLS12
      cipher_suites: [TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256]
      prefer_server_cipher_suites: "false"
      curve_preferences: [X25519, CurveP256, CurveP384]

suites-without-aes-128:
  about: cipher_suites
  text: |
    tls_server_config:
      cert_file: server.crt
      key_file: server.key
      client_auth_type: RequireAndVerifyClientCert
      client_ca_file: ca.crt
      cipher_suites: [TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384]

headers:
  about: headers
  text: |
    http_server_config:
      http2: false
      headers:
        Content-Security-Policy: default-src 'self'
        Strict-Transport-Security: max-age=31536000
        X-Content-Type-Options: nosniff
        x-frame-options: DENY
        X-XSS-Protection: 1; mode=block

allow-from:
  about: X-Frame-Options
  text: |
    http_server_config:
      headers: {X-Frame-Options: "ALLOW-FROM https://grafana.test"}

no-sniff:
  about: X-Content-Type-Options
  text: |
    http_server_config:
      headers: {X-Content-Type-Options: no-sniff}

dns-name:
  about: client_allowed_sans
  text: |
    tls_server_config:
      cert_file: server.crt
      key_file: server.key
      client_auth_type: RequireAndVerifyClientCert
      client_ca_file: ca.crt
      client_allowed_sans: [scraper.test]

address:
  about: client_allowed_sans
  text: |
    tls_server_config:
      cert_file: server.crt
      key_file: server.key
      client_auth_type: RequireAndVerifyClientCert
      client_ca_file: ca.crt
      client_allowed_sans: [127.0.0.1]

uri:
  about: client_allowed_sans
  text: |
    tls_server_config:
      cert_file: server.crt
      key_file: server.key
      client_auth_type: RequireAndVerifyClientCert
      client_ca_file: ca.crt
      client_allowed_sans: ["urn:scraper"]

other-name:
  about: client_allowed_sans
  text: |
    tls_server_config:
      cert_file: server.crt
      key_file: server.key
      client_auth_type: RequireAndVerifyClientCert
      client_ca_file: ca.crt
      client_allowed_sans: [other.test]

empty-list:
  about: client_allowed_sans
  text: |
    tls_server_config:
      cert_file: server.crt
      key_file: server.key
      client_auth_type: RequireAndVerifyClientCert
      client_ca_file: ca.crt
      client_allowed_sans: []

empty-list-unused:
  about: client_allowed_sans
  text: |
    tls_server_config: {cert_file: server.crt, key_file: server.key, client_allowed_sans: []}

expired-ca:
  about: client_ca_file
  authority: expired-ca
  text: |
    tls_server_config:
      cert_file: server.crt
      key_file: server.key
      client_auth_type: RequireAndVerifyClientCert
      client_ca_file: expired-ca.crt

not-a-ca:
  about: client_ca_file
  authority: not-a-ca
  text: |
    tls_server_config:
      cert_file: server.crt
      key_file: server.key
      client_auth_type: RequireAndVerifyClientCert
      client_ca_file: not-a-ca.crt

servers-ca:
  about: client_ca_file
  authority: servers-ca
  text: |
    tls_server_config:
      cert_file: server.crt
      key_file: server.key
      client_auth_type: RequireAndVerifyClientCert
      client_ca_file: servers-ca.crt

rate-limit:
  about: rate_limit
  text: |
    rate_limit: {interval: 1h, burst: 2}
