//! A certificate for 127.0.0.1, from an authority made on the spot.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

const SCRIPT: &str = "new='openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
    $new -x509 -subj /CN=authority -keyout ca.key -out ca.pem
    $new -subj /CN=server -keyout server.key -out server.csr
    echo subjectAltName=IP:127.0.0.1 > names
    openssl x509 -req -in server.csr -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names -out server.pem";

pub fn server(folder: &Path) -> Arc<ServerConfig> {
    let made = Command::new("sh").args(["-ec", SCRIPT]).current_dir(folder).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    // Sets up the process's cryptography.
    clyde::internals::provider::http_client(&"http://localhost".parse().unwrap(), false).unwrap();
    let chain = vec![CertificateDer::from_pem_file(folder.join("server.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(folder.join("server.key")).unwrap();
    let builder =
        ServerConfig::builder_with_provider(CryptoProvider::get_default().unwrap().clone());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    Arc::new(builder.with_single_cert(chain, key).unwrap())
}
