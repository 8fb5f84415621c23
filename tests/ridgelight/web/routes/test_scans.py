import cv2
import numpy as np

from tests.support.uploads import create_zip


def test_render_scan_image_uploaded_scan_is_relit_and_removed_on_deletion(api, session_files):
    def fetch_image(path, flags=cv2.IMREAD_GRAYSCALE, **light):
        content = api.get(f"/api/scans/{scan['id']}/{path}.png", params=light).content
        return cv2.imdecode(np.frombuffer(content, np.uint8), flags).astype(float)

    files = {"file": ("scan.zip", create_zip(session_files))}
    person_id = api.post("/api/uploads/enroll", files=files, data={"name": "a"}).json()["person"]
    scan = api.post("/api/uploads/identify", files=files).json()
    assert scan["subjects"] == ["hand", "region", "enrolled"]
    assert np.allclose(np.mean(scan["corners"], 0), 0.5, atol=0.25)
    for subject in scan["subjects"]:
        for view in ("normals", "depth", "relit"):
            assert fetch_image(f"{subject}/{view}").std() > 1
    left, right = (fetch_image("region/relit", azimuth=azimuth).ravel() for azimuth in (180, 0))
    assert np.corrcoef(left, right)[0, 1] < -0.5
    # The probe is the enrolled scan, so blue (agreement) dominates orange.
    blue, _, red = cv2.split(fetch_image("agreement", cv2.IMREAD_COLOR))
    assert (blue > red).mean() > 0.8
    api.delete(f"/api/people/{person_id}").raise_for_status()
    assert api.get(f"/api/scans/{scan['id']}/region/relit.png").status_code == 404
    assert api.get("/api/scans").json() == []
