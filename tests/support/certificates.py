"""A throwaway certificate authority, with certificates for loopback."""

import datetime
import ipaddress
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Identity(NamedTuple):
    cert: object
    key: object


def make_identities(folder, *names):
    """The authority's certificate file, and then an Identity of files for each name."""
    authority_key = ec.generate_private_key(ec.SECP256R1())
    now = datetime.datetime.now(datetime.UTC)

    def issue(name, key):
        subject, issuer = (x509.Name.from_rfc4514_string(f"CN={text}") for text in (name, "authority"))
        day = datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        is_authority = key is authority_key
        for extension, critical in (
            (x509.BasicConstraints(is_authority, None), True),
            (x509.KeyUsage(True, False, False, False, False, is_authority, False, False, False), True),
            (x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False),
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), False),
        ):
            builder = builder.add_extension(extension, critical)
        files, pem = Identity(folder / f"{name}.crt", folder / f"{name}.key"), serialization.Encoding.PEM
        files.cert.write_bytes(builder.sign(authority_key, hashes.SHA256()).public_bytes(pem))
        files.key.write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        return files

    return issue("authority", authority_key).cert, *(
        issue(name, ec.generate_private_key(ec.SECP256R1())) for name in names
    )
