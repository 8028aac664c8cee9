"""`audit` and `doctor` name a field that repeats a masked value, and never show the value."""

from tests.support import kafka, orders
from tests.support.site import found, messages

ADDRESS = "zq7marker@example.com"


def test_both_name_the_field_until_it_is_masked_too(site):
    site.edit(fields={"email": {"mask": "redact"}})
    kafka.create_topics(site.bootstrap, site.ingress, site.published)
    repeating = orders.order(email=ADDRESS, tags={"contact": f"mailto:{ADDRESS}"})
    site.write(site.ingress, [orders.order(email=ADDRESS), repeating])

    report, doctor = site.report("audit", site.file, status=1), site.doctor(status=1)
    text = site.run("audit", site.file).output
    assert report["repeats"] == [
        {
            "path": "tags.*",
            "masked": "email",
            "partition": 0,
            "offset": 1,
            "records": 1,
            "view": None,
        }
    ]
    said = "tags.* repeats the masked value of email in 1 of 2 records"
    assert said in text
    assert "mask.repeated" in found(doctor)
    assert said in messages(doctor, "mask.repeated")
    assert "zq7marker" not in f"{report}{doctor}{text}"

    site.edit(fields={"email": {"mask": "redact"}, "tags.*": {"mask": "redact"}})
    assert site.report("audit", site.file, status=0)["repeats"] == []
    assert "mask.repeated" not in found(site.doctor())
