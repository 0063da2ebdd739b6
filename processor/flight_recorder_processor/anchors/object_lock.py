"""An S3 bucket with Object Lock as an anchor.

The lock protects a version, not a key: an overwrite and a delete both succeed, and only hide it.
So every version is read.
"""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

from flight_recorder_processor.anchors.anchor import MAX_REPLY_BYTES, require_extra
from flight_recorder_processor.base.errors import BadInput, Refused, Unavailable
from flight_recorder_processor.config.anchors import BucketAnchor
from flight_recorder_processor.ledger.findings import Findings, Problem, SignedCheckpoint
from flight_recorder_processor.ledger.notes import NoteError
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log

_PARALLEL_READS = 8
# S3 answers these with 400.
_BAD_TOKENS = ("ExpiredToken", "InvalidToken", "TokenRefreshRequired")


class LockedBucket:
    def __init__(self, settings: BucketAnchor) -> None:
        require_extra("boto3", "s3")
        self._settings = settings
        self._name = f"the bucket {settings.bucket}"
        self._keys()
        self._client: Any = None

    def submit(self, store: Store, log: Log, claim: SignedCheckpoint, anchored_size: int) -> SignedCheckpoint:
        body, now = str(claim.note).encode(), datetime.now(UTC)
        with self._connected() as client:
            client.put_object(
                Bucket=self._settings.bucket,
                Key=f"{self._settings.prefix}{quote(log.origin, safe='')}/{claim.size:020d}.checkpoint",
                Body=body,
                ContentType="text/plain; charset=utf-8",
                ContentMD5=base64.b64encode(hashlib.md5(body, usedforsecurity=False).digest()).decode(),
                ObjectLockMode="COMPLIANCE",
                ObjectLockRetainUntilDate=now + timedelta(days=self._settings.retain_days),
            )
        return claim._replace(source=self._name, outside=True, unix_seconds=int(now.timestamp()))

    def fetch(
        self, store: Store | None, origins: Sequence[str], findings: Findings
    ) -> list[SignedCheckpoint]:
        """The checkpoints of every log under the prefix, so that a log missing from the store is noticed."""
        claims: dict[str, SignedCheckpoint] = {}
        marked: set[str] = set()
        strays = 0
        with self._connected() as client, ThreadPoolExecutor(_PARALLEL_READS) as pool:
            listing = client.get_paginator("list_object_versions")
            for page in listing.paginate(Bucket=self._settings.bucket, Prefix=self._settings.prefix):
                marked.update(marker["Key"] for marker in page.get("DeleteMarkers", ()))
                versions = page.get("Versions", ())
                for version, claim in zip(versions, pool.map(self._read, versions), strict=True):
                    strays += claim is None
                    if claim:
                        claims[f"{version['Key']} {version['VersionId']}"] = claim
        self._report(claims, marked, strays, findings)
        return list(claims.values())

    def _report(
        self, claims: dict[str, SignedCheckpoint], marked: set[str], strays: int, findings: Findings
    ) -> None:
        # Once a lock has run out, a lifecycle rule may honestly remove the object.
        hidden = [
            claim for name, claim in claims.items() if claim.outside and name.rpartition(" ")[0] in marked
        ]
        for origin in sorted({claim.checkpoint.origin for claim in hidden}):
            size = max(claim.size for claim in hidden if claim.checkpoint.origin == origin)
            reason = f"a delete marker in {self._name} hides the locked checkpoint of {size} records"
            findings.add(Problem(None, reason, "anchor", origin))
        if strays:
            findings.warnings.append(f"Object versions in {self._name} that are not checkpoints: {strays}.")
        if claims and not any(claim.outside for claim in claims.values()):
            findings.warnings.append(
                f"No checkpoint in {self._name} shows a compliance lock that still holds, so none counts as "
                "outside proof. Reading a lock takes the permission s3:GetObjectRetention."
            )

    def _read(self, version: dict[str, Any]) -> SignedCheckpoint | None:
        if version["Size"] > MAX_REPLY_BYTES:
            return None
        got = self._client.get_object(
            Bucket=self._settings.bucket, Key=version["Key"], VersionId=version["VersionId"]
        )
        locked = got.get("ObjectLockMode") == "COMPLIANCE" and got[
            "ObjectLockRetainUntilDate"
        ] > datetime.now(UTC)
        try:
            claim = SignedCheckpoint.parse(
                got["Body"].read().decode(errors="replace"), self._name, outside=locked
            )
        except NoteError:
            return None
        return claim._replace(unix_seconds=int(version["LastModified"].timestamp()))

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError

        try:
            self._client = self._client or self._connect()
            yield self._client
        except ParamValidationError as error:
            raise BadInput(
                f"The settings of {self._name} are not valid: {' '.join(str(error).split())}"
            ) from None
        except ClientError as error:
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
            if status >= 500 or status in (408, 429):
                raise Unavailable(f"No answer from {self._name}: {error}") from None
            # The keys are read again for the next try, so mending them needs no restart.
            self._client = None
            if status in (401, 403) or error.response.get("Error", {}).get("Code") in _BAD_TOKENS:
                raise Refused(f"Refused by {self._name}. Check its credentials: {error}") from None
            raise Refused(
                f"Refused by {self._name}, which must exist and have Object Lock: {error}"
            ) from None
        except BotoCoreError as error:
            raise Unavailable(f"No answer from {self._name}: {error}") from None

    def _keys(self) -> list[str | None]:
        return [key.read() if key else None for key in (self._settings.access_key, self._settings.secret_key)]

    def _connect(self) -> Any:
        import boto3
        from botocore.config import Config

        settings, seconds = self._settings, self._settings.timeout_seconds
        return boto3.session.Session(*self._keys()).client(
            "s3",
            endpoint_url=settings.endpoint,
            region_name=settings.region,
            verify=str(settings.ca_file) if settings.ca_file else None,
            config=Config(
                connect_timeout=seconds,
                read_timeout=seconds,
                retries={"total_max_attempts": 2},
                # Many compatible stores refuse boto3's default CRC, or keep its framing in the object.
                # Content-MD5 is what Object Lock asks for, and is sent instead.
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
            ),
        )
